/* kernels.h: the inner loops of the work on pixels, a row at a time. The plain ones are the
 * specification, and the others give the very same bytes. */
#pragma once

#include "worker/engine/image/warp.h"

/* Fusing a product with a sum would change the bytes. GCC never does so in standard C. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

enum {
    WEIGHT_BITS = 14,       /* of a whole weight, in the kernels on bytes */
    COLUMN_GROUP = 8,       /* tables of columns have a multiple of this many */
    KERNEL_SLACK_BYTES = 64 /* that can be touched past a row which is said to have slack */
};

/* Each pixel of a result is a weighted sum of 2 * `pairs` neighbours in a row of bytes. */
struct byte_columns {
    size_t width, channels, pairs;
    uint32_t *offsets; /* of each pixel's first neighbour */
    /* [pixel / 8][pair][pixel % 8][4][2]: a pair's two weights, once for each lane of a pixel. */
    int16_t *weights;
};

/* Each pixel of a result is left + (right - left) * share. The right one is the next, or with a
 * share of 0 the same. The arrays have a spare item at the end. */
struct float_columns {
    size_t width, channels;
    uint32_t *lefts, *rights; /* in pixels */
    float *shares;
};

struct pixel_kernels {
    void (*bytes_to_floats)(float *out, const uint8_t *in, size_t count);
    /* Clamps, and rounds to the nearest. NaN gives 0. */
    void (*floats_to_bytes)(uint8_t *out, const float *in, size_t count);
    /* Reverses `count` pixels of three bytes. */
    void (*reverse_triples)(uint8_t *out, const uint8_t *in, size_t count);
    /* Splits `count` pixels of three values, of 1 or 4 bytes, among planes `apart` bytes apart. */
    void (*split_triples)(uint8_t *out, size_t apart, const uint8_t *in, size_t count, size_t size);

    /* A weighted sum of `rows` rows. `weights` has an even length, so it may end with a 0. */
    void (*blend_byte_rows)(uint8_t *out, const uint8_t *first, size_t stride,
                            const int16_t *weights, size_t rows, size_t count);
    /* `row` has slack after its last pair. */
    void (*blend_byte_columns)(uint8_t *out, const uint8_t *row,
                               const struct byte_columns *columns);

    void (*blend_float_rows)(float *out, const float *top, const float *bottom, float share,
                             size_t count);
    /* `out` and `row` have slack. */
    void (*blend_float_columns)(float *out, const float *row, const struct float_columns *columns);
    /* The same, straight from bytes. */
    void (*widen_byte_columns)(float *out, const uint8_t *row, const struct float_columns *columns);

    /* Optional: a bilinear warp of COLUMN_GROUP pixels, from column `x` of row `y`. It declines
     * whatever is not simple, such as pixels that are near an edge of the source. */
    bool (*warp_bytes)(uint8_t *out, const struct image *from, const struct warp *warp, uint32_t y,
                       uint32_t x, bool truncates);
};

extern const struct pixel_kernels pixel_kernels_plain, pixel_kernels_avx2;

/* The best that cpu_level allows. */
const struct pixel_kernels *pixel_kernels_pick(void);

static inline int16_t *byte_columns_weights(const struct byte_columns *columns, size_t x,
                                            size_t pair)
{
    size_t group = x / COLUMN_GROUP * columns->pairs + pair;
    return columns->weights + (group * COLUMN_GROUP + x % COLUMN_GROUP) * 8;
}
