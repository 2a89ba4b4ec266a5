/* array_kernel.h: the loops that do little with each value: moves, sums and updates. */
#pragma once

#include "trainer/backend/simd/kernel_tools.h"

/* LANES rows by 4 columns. The loads sort the rows into quads, and two zips do the rest. */
SPECIALIZED void transpose_block(const float *from, size_t stride, float *to, size_t to_stride)
{
    vec rows[4];
    UNROLLED_FOR (r, 4)
        rows[r] = vec_load_quads(from + r * stride, 4 * stride);
    vec even_low = vec_zip_low(rows[0], rows[2]), even_high = vec_zip_high(rows[0], rows[2]);
    vec odd_low = vec_zip_low(rows[1], rows[3]), odd_high = vec_zip_high(rows[1], rows[3]);
    vec_store(to, vec_zip_low(even_low, odd_low));
    vec_store(to + to_stride, vec_zip_high(even_low, odd_low));
    vec_store(to + 2 * to_stride, vec_zip_low(even_high, odd_high));
    vec_store(to + 3 * to_stride, vec_zip_high(even_high, odd_high));
}

static inline void transpose_kernel(size_t rows, size_t columns, const float *from, size_t stride,
                                    float *to, size_t to_stride)
{
    size_t block_rows = rows / LANES * LANES, block_columns = columns / 4 * 4;
    for (size_t row = 0; row < block_rows; row += LANES)
        for (size_t column = 0; column < block_columns; column += 4)
            transpose_block(from + row * stride + column, stride, to + column * to_stride + row,
                            to_stride);
    for (size_t column = 0; column < columns; column++)
        for (size_t row = column < block_columns ? block_rows : 0; row < rows; row++)
            to[column * to_stride + row] = from[row * stride + column];
}

static inline void zip_kernel(size_t count, const float *a, const float *b, float *to)
{
    for (size_t i = 0; count >= LANES && i < count; i += LANES) {
        size_t at = min_u64(i, count - LANES);
        vec_store_zipped(to + 2 * at, vec_load(a + at), vec_load(b + at));
    }
    for (size_t i = 0; count < LANES && i < count; i++) {
        to[2 * i] = a[i];
        to[2 * i + 1] = b[i];
    }
}

static inline void sum_rows_kernel(size_t rows, size_t columns, const float *from, size_t stride,
                                   const float *start, float *to)
{
    for (size_t i = 0; i < columns; i += LANES) {
        size_t left = columns - i, row = 0;
        /* Two sums, so that an addition need not wait for the one before. */
        vec even = start ? load_upto(start + i, left) : vec_splat(0), odd = vec_splat(0);
        for (; row + 1 < rows; row += 2) {
            even += load_upto(from + row * stride + i, left);
            odd += load_upto(from + (row + 1) * stride + i, left);
        }
        if (row < rows)
            even += load_upto(from + row * stride + i, left);
        store_upto(to + i, even + odd, left);
    }
}

static inline void add_kernel(size_t count, const float *a, const float *b, float *to)
{
    for (size_t i = 0; i < count; i += LANES)
        store_upto(to + i, load_upto(a + i, count - i) + load_upto(b + i, count - i), count - i);
}

static inline void relu_kernel(size_t count, float *x)
{
    for (size_t i = 0; i < count; i += LANES)
        store_upto(x + i, vec_max(vec_splat(0), load_upto(x + i, count - i)), count - i);
}

static inline void gate_kernel(size_t count, const float *values, float *x)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t left = count - i;
        store_upto(x + i, where_positive(load_upto(x + i, left), load_upto(values + i, left)),
                   left);
    }
}

/* A true division, so that bytes give the same bits as the floats that a client makes of them. */
static inline void divide_bytes_kernel(size_t count, const uint8_t *from, float divisor, float *to)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_from_ints(int_vec_load_bytes(from + i)) / divisor);
    for (; i < count; i++)
        to[i] = (float)from[i] / divisor;
}

SPECIALIZED vec move_average(float *average, vec value, float share, size_t left)
{
    vec old = load_upto(average, left);
    vec moved = vec_fma(value - old, vec_splat(share), old);
    store_upto(average, moved, left);
    return moved;
}

SPECIALIZED void update_vector(const struct update *u, enum optimizer_kind kind, size_t i,
                               size_t left)
{
    vec direction = load_upto(u->gradients + i, left);
    if (kind == OPTIMIZER_ADAM) {
        vec square = move_average(u->squares + i, direction * direction, ADAM_SQUARE_SHARE, left);
        vec mean = move_average(u->means + i, direction, ADAM_MEAN_SHARE, left);
        direction = mean / (vec_sqrt(square) + OPTIMIZER_EPSILON);
    } else if (kind == OPTIMIZER_RMSPROP) {
        vec square =
            move_average(u->squares + i, direction * direction, RMSPROP_SQUARE_SHARE, left);
        direction /= vec_sqrt(square + OPTIMIZER_EPSILON);
    } else if (kind == OPTIMIZER_ADADELTA) {
        vec square =
            move_average(u->squares + i, direction * direction, ADADELTA_SQUARE_SHARE, left);
        direction *= vec_sqrt(load_upto(u->means + i, left) + OPTIMIZER_EPSILON) /
                     vec_sqrt(square + OPTIMIZER_EPSILON);
        move_average(u->means + i, direction * direction, ADADELTA_SQUARE_SHARE, left);
    } else if (kind == OPTIMIZER_NESTEROV) {
        vec velocity = vec_fma(vec_splat(u->momentum), load_upto(u->squares + i, left), direction);
        store_upto(u->squares + i, velocity, left);
        direction = vec_fma(vec_splat(u->momentum), velocity, direction);
    }
    vec old = load_upto(u->parameters + i, left);
    store_upto(u->parameters + i, vec_fma(vec_splat(-u->rate), direction, old), left);
}

SPECIALIZED void update_all(struct update update, enum optimizer_kind kind)
{
    size_t i = 0;
    for (; i + LANES <= update.count; i += LANES)
        update_vector(&update, kind, i, LANES);
    if (i < update.count)
        update_vector(&update, kind, i, update.count - i);
}

static inline void update_kernel(const struct update *update)
{
    if (update->kind == OPTIMIZER_ADAM)
        update_all(*update, OPTIMIZER_ADAM);
    else if (update->kind == OPTIMIZER_RMSPROP)
        update_all(*update, OPTIMIZER_RMSPROP);
    else if (update->kind == OPTIMIZER_ADADELTA)
        update_all(*update, OPTIMIZER_ADADELTA);
    else if (update->kind == OPTIMIZER_NESTEROV)
        update_all(*update, OPTIMIZER_NESTEROV);
    else
        update_all(*update, OPTIMIZER_SGD);
}
