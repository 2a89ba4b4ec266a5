/* dnn.h: convolution and pooling, by cuDNN. Failures go to the gpu.
 * Tensors are NHWC, and filters are [out, height, width, in]; see layout.h. */
#pragma once

#include "trainer/backend/cuda/gpu.h"

struct dnn;
struct dnn_layer; /* lasts as long as its dnn */

/* Device memory, for a whole batch. Pooling has no w or dw. */
struct dnn_tensors {
    const float *x, *w, *dy;
    float *y;
    float *dx, *dw;  /* either is NULL where it is not needed */
    bool adds_to_dx; /* for a convolution only */
};

enum dnn_direction {
    DNN_FORWARD,         /* y */
    DNN_BACKWARD_DATA,   /* dx */
    DNN_BACKWARD_FILTER, /* dw */
    DNN_DIRECTIONS
};

struct dnn *dnn_create(struct gpu *gpu);
void dnn_destroy(struct dnn *dnn);

/* Takes a convolution with even padding, less its bias and activation, or a simple max pool. It
 * picks algorithms by running them, which overwrites the outputs. Add all layers before recording
 * any graph. */
struct dnn_layer *dnn_add(struct dnn *dnn, const struct layer *layer, size_t batch,
                          const struct dnn_tensors *tensors);

void dnn_run(const struct dnn_layer *layer, enum dnn_direction direction, enum lane lane);
