/* kernels.h: the vector loops that the tuned CPU back end is built from.
 * They are written once, in the *_kernel.h files, and compiled over each vector_*.h.
 * Pointers need no alignment, and strides and offsets count floats. */
#pragma once

#include <stdbool.h>

#include "common/base/cpu.h"
#include "trainer/backend/simd/winograd_transforms.h"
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

/* Max pooling of one image, whose windows are x[pixel_at[pixel] + tap_at[tap]]. */
struct pooling {
    size_t pixels, taps, channels;
    const size_t *pixel_at, *tap_at;
    float *x, *y;
};

struct kernels {
    struct winograd_kernels winograd;
    void (*gemm)(const struct gemm *gemm);
    void (*pooled_gradient)(const struct pooled_gradient *job);
    void (*pool)(const struct pooling *job);
    /* With gradients in y, overwrites each window of x with its own. `gate` is as in gemm. */
    void (*pool_backward)(const struct pooling *job, bool gate);
    /* Spreads one pixel's gradients over POOL_QUAD rows, in reading order. */
    void (*unpool)(size_t count, const float *dy, const uint8_t *winners, float *rows);
    /* `from` is [rows, columns], with nothing between its rows. */
    void (*transpose)(size_t rows, size_t columns, const float *from, float *to, size_t to_stride);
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
