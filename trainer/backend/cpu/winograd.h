/* winograd.h: a 3 x 3 convolution with stride 1, in a quarter of the multiplications.
 *
 * This is F(4 x 4, 3 x 3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
 * Results differ from the direct sum's by up to about 1e-5 of the largest, and an example's do not
 * depend on its neighbours in the batch. Padding is supplied here, so images come without it.
 * Calls may run at once, given their own examples and scratch memory. */
#pragma once

#include "trainer/backend/simd/kernels.h"
#include "trainer/model/model.h"

/* Whether it can run the layer, and is faster than the direct way. */
bool winograd_suits(const struct layer *layer);

/* Both kinds of memory should start on a cache line. */
size_t winograd_prepared_floats(const struct layer *layer);
size_t winograd_scratch_floats(const struct layer *layer);

/* In the products of one example's forward pass, or of one of its two gradients. */
double winograd_flops(const struct layer *layer);

/* Transforms the layer's kernel; needed whenever that has changed. The work comes in `parts`, any
 * number of them, which may run at once. */
void winograd_prepare(const struct kernels *kernels, const struct layer *layer, const float *kernel,
                      size_t part, size_t parts, float *prepared);

enum {
    WINOGRAD_ERRANDS = 3
};

/* Some examples, perhaps none, on their way through a layer. */
struct winograd {
    const struct kernels *kernels;
    const struct layer *layer;
    const float *prepared;
    float *scratch;
    size_t examples;
    float *x, *y;              /* the first one's input and output */
    size_t x_stride, y_stride; /* from one example to the next */
    /* What the caller will need afterwards, if anything. It is fetched during the arithmetic. */
    struct memory_run errands[WINOGRAD_ERRANDS];
};

/* Fills y. `bias` may be NULL. */
void winograd_forward(const struct winograd *job, const float *bias, bool relu);

/* What a backward pass is to give. The two gradients share work, so ask for both at once. */
struct winograd_gradients {
    float *kernel; /* overwritten with the sum over the examples; or NULL */
    float *bias;   /* the same, but only along with the kernel's */
    float *input;  /* laid out like x, which it may be; or NULL */
    size_t input_stride;
    bool gate;       /* the input's gradient is 0 where x is not positive */
    bool accumulate; /* and is then added to what `input` holds */
};

/* With x as it was in the forward pass, and the gradient before any activation in y. */
void winograd_backward(const struct winograd *job, const struct winograd_gradients *wanted);
