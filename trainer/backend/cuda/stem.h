/* stem.h: a thin first convolution and the 2 x 2 pooling after it, as one kernel each way.
 *
 * With only a few inputs to each sum, cuDNN's time goes on writing and reading the convolution's
 * output and its gradient, the largest tensors in the model. Here neither is ever stored. */
#pragma once

#include "trainer/backend/cuda/bodies/stem.h"
#include "trainer/backend/cuda/column_sum.h"

enum {
    STEM_LAYERS = 2
};

/* Device memory. The weights are in the model's layout. */
struct stem_tensors {
    const float *x, *parameters, *dy;
    float *y, *gradients;
};

struct stem {
    struct stem_forward_args forward;
    struct stem_backward_args backward;
    struct column_sum gradients;
};

/* Whether that layer is a convolution which only the next one reads, and that a linear max pool. */
bool stem_is_pooled_conv(const struct model *model, size_t layer);
bool stem_suits(const struct model *model);

/* What it allocates lasts until gpu_close. */
struct stem stem_plan(struct gpu *gpu, const struct model *model, size_t batch,
                      const struct stem_tensors *tensors);

/* Both run on LANE_MAIN. */
void stem_forward(struct gpu *gpu, const struct stem *stem);
void stem_backward(struct gpu *gpu, const struct stem *stem);
