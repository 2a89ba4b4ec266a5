/* winograd_points.h: the 36 *points* at which a 3 x 3 convolution is a plain product, and the
 * transforms to and from them. A 4 x 4 *tile* of results depends on a 6 x 6 *patch*. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WINOGRAD_TAPS = 3,
    WINOGRAD_TILE = 4,
    WINOGRAD_SIDE = WINOGRAD_TILE + WINOGRAD_TAPS - 1,
    WINOGRAD_POINTS = WINOGRAD_SIDE * WINOGRAD_SIDE,
    POINT_PRODUCT_ROWS = 4,
    POINT_PRODUCT_COLUMNS = 16,
    POINT_PRODUCT_FETCHES = 3,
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

struct memory_run {
    const void *first;
    size_t bytes;
};

/* Unlike a `struct gemm`, it is small and padded. Rows are worked on POINT_PRODUCT_ROWS at a time,
 * and B and C have a multiple of POINT_PRODUCT_COLUMNS columns, with nothing between their rows. */
struct point_product {
    size_t rows, columns, depth;
    const float *a, *b;
    size_t a_stride;
    float *c;
    /* Brought into the cache meanwhile: the arithmetic would otherwise leave memory idle. */
    struct memory_run soon[POINT_PRODUCT_FETCHES];
};

/* Each transform from the points is the transpose of the like-named one to them. */
struct winograd_kernels {
    void (*patch_to_points)(const struct to_points *job);
    void (*tile_to_points)(const struct to_points *job);
    void (*taps_to_points)(const struct to_points *job);
    void (*tile_from_points)(const struct from_points *job);
    void (*taps_from_points)(const struct from_points *job);
    void (*multiply)(const struct point_product *job);               /* C = A B */
    void (*add_transposed_product)(const struct point_product *job); /* C += transpose(A) B */
};
