/* winograd_transforms.h: between squares of pixels or taps, and the 36 *points* at which a
 * convolution is a plain product. A 4 x 4 *tile* of results depends on a 6 x 6 *patch*. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WINOGRAD_TAPS = 3,
    WINOGRAD_TILE = 4,
    WINOGRAD_SIDE = WINOGRAD_TILE + WINOGRAD_TAPS - 1,
    WINOGRAD_POINTS = WINOGRAD_SIDE * WINOGRAD_SIDE,
};

/* Where a square's pixels lie. Those that it lacks read as zeros, and are not written. */
struct square {
    ptrdiff_t corner, row_stride, column_stride;
    uint64_t present; /* bit row * WINOGRAD_SIDE + column */
};

/* A point's channels are read and written in whole vectors, so they need padding to a cache line.
 */
struct to_points {
    size_t channels;
    const float *from;
    struct square square;
    float *points;
    size_t point_stride;
};

struct from_points {
    size_t channels;
    const float *points;
    size_t point_stride;
    float *to;
    struct square square;

    /* What happens to each result, in this order. */
    const float *bias;
    bool relu;
    const float *gate; /* laid out like `to`: give 0 where this is not positive */
    bool accumulate;
};

/* Each *_from_points is the transpose of its *_to_points. */
struct winograd_kernels {
    void (*patch_to_points)(const struct to_points *job);
    void (*tile_to_points)(const struct to_points *job);
    void (*taps_to_points)(const struct to_points *job);
    void (*tile_from_points)(const struct from_points *job);
    void (*taps_from_points)(const struct from_points *job);
};
