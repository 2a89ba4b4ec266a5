/* kernels.h: the vector loops that the tuned CPU back end is built from.
 * They are written once, in the *_kernel.h files, and compiled over each vector_*.h.
 * Pointers need no alignment, and strides and offsets count floats. */
#pragma once

#include <stdbool.h>

#include "common/base/cpu.h"
#include "trainer/backend/simd/winograd_points.h"
#include "trainer/model/activation.h"
#include "trainer/model/dropout.h"
#include "trainer/model/optimizer.h"

enum {
    POOL_QUAD = 4,         /* values in a 2 x 2 window */
    WINNERS_ALIGNMENT = 16 /* a row of winners is padded to a multiple of this */
};

/* C = A B, where A(i, k) = a[row_at[i] + step_at[k]]. The tables let A be a matrix, the patches of
 * an image or, swapped, the transpose of either, and none of them is ever copied out. */
struct gemm {
    size_t rows, columns, depth;
    const float *a;
    const size_t *row_at, *step_at;
    const float *b;
    size_t b_stride;
    float *c;
    size_t c_stride;
    const size_t *c_row_at; /* if set, used instead of c_stride; such rows may overlap */

    /* What happens to each result, in this order. */
    bool accumulate;   /* add what C holds */
    const float *bias; /* add a value for each column */
    bool relu;
    bool gate; /* give 0 where C does not hold a positive value: a ReLU's backward pass, in place */

    /* If set, each POOL_QUAD rows of A, a window in reading order, give one row of C: their
     * maximum. This gets its place in the window, as row + 2 * column. Needs a bias, and allows
     * `relu`. */
    uint8_t *winners;
    size_t winners_stride;
};

/* Adds to the kernel's gradient, for a convolution that is followed by 2 x 2 pooling. Only a
 * window's winner has a gradient, so each filter's lane picks its own one of four inputs. The four
 * for (pixel, tap) lie at quads[pixel_at[pixel] + tap_at[tap]], in the order of `winners`. */
struct pooled_gradient {
    size_t pixels, taps, filters;
    const float *quads;
    const size_t *pixel_at, *tap_at;
    const float *dy; /* [pixels, filters] */
    const uint8_t *winners;
    size_t winners_stride;
    float *dw; /* [taps, filters] */
};

/* One image's windows, which are x[pixel_at[pixel] + tap_at[tap]]. Each channel stands alone. */
struct windows {
    size_t pixels, taps, channels;
    const size_t *pixel_at, *tap_at;
    const float *x;
    float *y;  /* [pixels, channels]; a backward pass finds its gradient here */
    float *dx; /* laid out like x */
};

/* A backward pass adds to dx and dw, unless they are NULL. */
struct depthwise {
    struct windows windows;
    const float *kernel, *bias; /* [taps, channels], and [channels] or NULL */
    bool relu;
    float *dw;
};

/* Adds w to each channel's sum, and w * (x - centre) to its products, over the pixels. Without
 * `weights`, w is x - centre too. */
struct moments {
    size_t pixels, channels;
    const float *x, *centres, *weights;
    float *sums, *products;
};

/* One image. With each channel's entry in the tables, y = (x - mean) * scale + shift, and
 * dx = (dy + drift + (x - mean) * tilt) * scale. A backward pass finds dy in y. */
struct norm {
    size_t height, width, channels;
    const float *means, *scales, *shifts, *drifts, *tilts;
    const float *x;
    float *y, *dx;   /* dx may be x */
    float *chosen;   /* if set, y is max-pooled 2 x 2, and this has the x that gave each value */
    bool relu, gate; /* as in gemm, with x for the gate */
};

struct kernels {
    struct winograd_kernels winograd;
    void (*gemm)(const struct gemm *gemm);
    void (*pooled_gradient)(const struct pooled_gradient *job);
    void (*pool)(const struct windows *job);
    /* Unless it accumulates, this overwrites each window of dx, which may then be x. `gate` gives
     * nothing to a winner that is not positive. */
    void (*pool_backward)(const struct windows *job, bool gate, bool accumulate);
    /* Each window's sum is multiplied by its share. The backward pass adds to dx. */
    void (*average)(const struct windows *job, const float *shares);
    void (*average_backward)(const struct windows *job, const float *shares);
    void (*depthwise)(const struct depthwise *job);
    void (*depthwise_backward)(const struct depthwise *job);
    void (*moments)(const struct moments *job);
    void (*norm)(const struct norm *job);
    void (*norm_backward)(const struct norm *job);
    /* Any but a softmax. In these five, the output may be one of the inputs. */
    void (*activate)(enum activation activation, float alpha, size_t count, const float *x,
                     float *y);
    void (*activate_backward)(enum activation activation, float alpha, size_t count, const float *x,
                              const float *dy, float *dx);
    void (*dropout)(struct dropout_stream stream, float rate, size_t count, const float *from,
                    float *to);
    void (*scale)(size_t count, const float *from, float scale, float offset, float *to);
    void (*add)(size_t count, const float *a, const float *b, float *to);
    /* Spreads one pixel's gradients over POOL_QUAD rows, in reading order. */
    void (*unpool)(size_t count, const float *dy, const uint8_t *winners, float *rows);
    /* `from` is [rows, columns]. */
    void (*transpose)(size_t rows, size_t columns, const float *from, size_t stride, float *to,
                      size_t to_stride);
    /* to = a[0], b[0], a[1], b[1]... */
    void (*zip)(size_t count, const float *a, const float *b, float *to);
    /* to = start + the sum of the rows. `start` may be `to`, or NULL for zeros. */
    void (*sum_rows)(size_t rows, size_t columns, const float *from, size_t stride,
                     const float *start, float *to);
    /* Every ReLU here lets NaN through, so that it shows in the loss. */
    void (*relu)(size_t count, float *x);
    /* Overwrites `x` with `values` where it is positive, and with 0 elsewhere. */
    void (*gate)(size_t count, const float *values, float *x);
    void (*divide_bytes)(size_t count, const uint8_t *from, float divisor, float *to);
    void (*update)(const struct update *update);
};

extern const struct kernels kernels_portable, kernels_avx2, kernels_avx512;
