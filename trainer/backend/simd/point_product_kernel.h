/* point_product_kernel.h: a `struct point_product`, a panel of C at a time, held in registers. */
#pragma once

#include "trainer/backend/simd/kernel_tools.h"

enum {
    PANEL_VECTORS_MAX = 4,
    PANEL_ROWS_MAX = 2 * POINT_PRODUCT_ROWS,
    PREFETCH_BYTES = 64,
    PREFETCH_TO_L2 = 2,
};

/* Or else the compiler works out every address ahead of the loop, and runs out of registers. */
#define KEEP_AS_IS(pointer) __asm__("" : "+r"(pointer))

struct panel_shape {
    size_t rows, vectors;
    bool transposed;
};

struct fetcher {
    const char *at;
    size_t step;
};

SPECIALIZED void fetch_next(struct fetcher *fetcher)
{
    __builtin_prefetch(fetcher->at, 0, PREFETCH_TO_L2);
    fetcher->at += fetcher->step;
}

SPECIALIZED void panel_multiply(const struct point_product *job, struct panel_shape shape,
                                size_t row, size_t column, struct fetcher *fetchers)
{
    vec sums[PANEL_ROWS_MAX][PANEL_VECTORS_MAX];
    float *corner = job->c + row * job->columns + column, *c = corner;
    UNROLLED_FOR (r, shape.rows) {
        KEEP_AS_IS(c);
        UNROLLED_FOR (v, shape.vectors)
            sums[r][v] = shape.transposed ? vec_load(c + v * LANES) : vec_splat(0);
        c += job->columns;
    }
    size_t a_row = shape.transposed ? 1 : job->a_stride, half = shape.rows / 2;
    size_t a_step = shape.transposed ? job->a_stride : 1;
    const float *upper = job->a + row * a_row, *lower = upper + half * a_row;
    const float *b = job->b + column, *end = b + job->depth * job->columns;
    for (; b != end; upper += a_step, lower += a_step, b += job->columns) {
        if (!shape.transposed) {
            KEEP_AS_IS(upper);
            KEEP_AS_IS(lower);
        }
        vec b_row[PANEL_VECTORS_MAX];
        UNROLLED_FOR (v, shape.vectors)
            b_row[v] = vec_load(b + v * LANES);
        UNROLLED_FOR (i, POINT_PRODUCT_FETCHES)
            fetch_next(&fetchers[i]);
        UNROLLED_FOR (r, shape.rows) {
            vec value = vec_splat((r < half ? upper : lower)[r % half * a_row]);
            UNROLLED_FOR (v, shape.vectors)
                sums[r][v] = vec_fma(value, b_row[v], sums[r][v]);
        }
    }
    UNROLLED_FOR (r, shape.rows) {
        KEEP_AS_IS(corner);
        UNROLLED_FOR (v, shape.vectors)
            vec_store(corner + v * LANES, sums[r][v]);
        corner += job->columns;
    }
}

/* Covers all the columns that panels so wide can, and returns the first that is left. */
SPECIALIZED size_t panels_multiply(const struct point_product *job, size_t column, size_t vectors,
                                   bool transposed)
{
    size_t width = vectors * LANES;
    if (column + width > job->columns)
        return column;
    /* Tall panels go in pairs, if that is what leaves whole short ones. */
    size_t tall = PANEL_ROWS_MAX * vectors <= VECTOR_REGISTERS / 2 ? PANEL_ROWS_MAX : 6;
    size_t group = tall % POINT_PRODUCT_ROWS ? 2 * tall : tall;
    size_t tall_end = job->rows / group * group;
    struct fetcher fetchers[POINT_PRODUCT_FETCHES];
    UNROLLED_FOR (i, POINT_PRODUCT_FETCHES) {
        size_t bytes = job->soon[i].bytes, all = job->rows * job->columns * job->depth;
        fetchers[i].at = (const char *)job->soon[i].first + bytes * column / job->columns;
        fetchers[i].step = min_u64(PREFETCH_BYTES, (bytes * tall * width + all - 1) / all);
    }
    for (; column + width <= job->columns; column += width) {
        size_t row = 0;
        for (; row < tall_end; row += tall)
            panel_multiply(job, (struct panel_shape){tall, vectors, transposed}, row, column,
                           fetchers);
        for (; row < job->rows; row += POINT_PRODUCT_ROWS)
            panel_multiply(job, (struct panel_shape){POINT_PRODUCT_ROWS, vectors, transposed}, row,
                           column, fetchers);
    }
    return column;
}

SPECIALIZED void point_product(const struct point_product *shared, bool transposed)
{
    const struct point_product job = *shared;
    size_t column = 0;
    if (VECTOR_REGISTERS >= 32)
        column = panels_multiply(&job, column, PANEL_VECTORS_MAX, transposed);
    column = panels_multiply(&job, column, 2, transposed);
    if (column < job.columns && 2 * LANES > POINT_PRODUCT_COLUMNS)
        panels_multiply(&job, column, 1, transposed);
}

static inline void multiply_kernel(const struct point_product *job)
{
    point_product(job, false);
}

static inline void add_transposed_product_kernel(const struct point_product *job)
{
    point_product(job, true);
}
