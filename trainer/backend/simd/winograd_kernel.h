/* winograd_kernel.h: the transforms of F(4 x 4, 3 x 3), with a channel in each lane.
 *
 * They evaluate and interpolate polynomials at 0, +-NEAR, +-FAR and infinity. The usual choice is 1
 * and 2; these two cost the same with fused multiply-adds, and leave less rounding error. */
#pragma once

#include "trainer/backend/simd/point_product_kernel.h"

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)
/* One over the product of a point's distances from the other finite ones. */
#define ZERO_WEIGHT (1 / (NEAR_2 * FAR_2))
#define NEAR_WEIGHT (1 / (2 * NEAR_2 * (NEAR_2 - FAR_2)))
#define FAR_WEIGHT (1 / (2 * FAR_2 * (FAR_2 - NEAR_2)))

SPECIALIZED vec plus_times(vec start, float factor, vec v)
{
    return vec_fma(vec_splat(factor), v, start);
}

/* A polynomial's values at a point and its opposite, from its even and odd parts. */
SPECIALIZED void at_both_signs(vec even, float point, vec odd, vec *out)
{
    out[0] = plus_times(even, point, odd);
    out[1] = plus_times(even, -point, odd);
}

SPECIALIZED void line_from_patch(const vec *in, vec *out)
{
    out[0] = plus_times(plus_times(in[4], -NEAR_2 - FAR_2, in[2]), NEAR_2 * FAR_2, in[0]);
    at_both_signs(plus_times(in[4], -FAR_2, in[2]), NEAR, plus_times(in[3], -FAR_2, in[1]),
                  out + 1);
    at_both_signs(plus_times(in[4], -NEAR_2, in[2]), FAR, plus_times(in[3], -NEAR_2, in[1]),
                  out + 3);
    out[5] = plus_times(plus_times(in[5], -NEAR_2 - FAR_2, in[3]), NEAR_2 * FAR_2, in[1]);
}

SPECIALIZED void line_from_tile(const vec *in, vec *out)
{
    out[0] = in[0];
    at_both_signs(plus_times(in[0], NEAR_2, in[2]), NEAR, plus_times(in[1], NEAR_2, in[3]),
                  out + 1);
    at_both_signs(plus_times(in[0], FAR_2, in[2]), FAR, plus_times(in[1], FAR_2, in[3]), out + 3);
    out[5] = in[3];
}

SPECIALIZED void line_to_tile(const vec *in, vec *out)
{
    vec near_even = in[1] + in[2], near_odd = in[1] - in[2];
    vec far_even = in[3] + in[4], far_odd = in[3] - in[4];
    out[0] = in[0] + near_even + far_even;
    out[1] = plus_times(NEAR * near_odd, FAR, far_odd);
    out[2] = plus_times(NEAR_2 * near_even, FAR_2, far_even);
    out[3] = plus_times(plus_times(in[5], NEAR_2 * NEAR, near_odd), FAR_2 * FAR, far_odd);
}

SPECIALIZED void line_from_taps(const vec *in, vec *out)
{
    out[0] = ZERO_WEIGHT * in[0];
    at_both_signs(NEAR_WEIGHT * plus_times(in[0], NEAR_2, in[2]), NEAR_WEIGHT * NEAR, in[1],
                  out + 1);
    at_both_signs(FAR_WEIGHT * plus_times(in[0], FAR_2, in[2]), FAR_WEIGHT * FAR, in[1], out + 3);
    out[5] = in[2];
}

SPECIALIZED void line_to_taps(const vec *in, vec *out)
{
    vec near_even = NEAR_WEIGHT * (in[1] + in[2]), far_even = FAR_WEIGHT * (in[3] + in[4]);
    out[0] = plus_times(near_even + far_even, ZERO_WEIGHT, in[0]);
    out[1] = plus_times(NEAR_WEIGHT * NEAR * (in[1] - in[2]), FAR_WEIGHT * FAR, in[3] - in[4]);
    out[2] = plus_times(plus_times(in[5], NEAR_2, near_even), FAR_2, far_even);
}

typedef void line_fn(const vec *in, vec *out);

SPECIALIZED bool square_has(const struct square *square, size_t row, size_t column)
{
    return square->present >> (row * WINOGRAD_SIDE + column) & 1;
}

SPECIALIZED ptrdiff_t square_offset(const struct square *square, size_t row, size_t column)
{
    return square->corner + (ptrdiff_t)row * square->row_stride +
           (ptrdiff_t)column * square->column_stride;
}

SPECIALIZED void lanes_to_points(const struct square *square, const float *from, float *points,
                                 size_t point_stride, size_t lanes, size_t side, line_fn *line)
{
    vec in[WINOGRAD_SIDE], half[WINOGRAD_SIDE][WINOGRAD_SIDE], out[WINOGRAD_SIDE];
    UNROLLED_FOR (row, side) {
        UNROLLED_FOR (column, side)
            in[column] = __builtin_expect(square_has(square, row, column), true)
                             ? load_upto(from + square_offset(square, row, column), lanes)
                             : vec_splat(0);
        line(in, half[row]);
    }
    UNROLLED_FOR (column, WINOGRAD_SIDE) {
        UNROLLED_FOR (row, side)
            in[row] = half[row][column];
        line(in, out);
        UNROLLED_FOR (row, WINOGRAD_SIDE) {
            vec_store(points, out[row]);
            points += point_stride;
            KEEP_AS_IS(points);
        }
    }
}

SPECIALIZED void to_points(const struct to_points *shared, size_t side, line_fn *line)
{
    const struct to_points job = *shared;
    size_t at = 0;
    for (; at + LANES <= job.channels; at += LANES)
        lanes_to_points(&job.square, job.from + at, job.points + at, job.point_stride, LANES, side,
                        line);
    if (at < job.channels)
        lanes_to_points(&job.square, job.from + at, job.points + at, job.point_stride,
                        job.channels % LANES, side, line);
}

SPECIALIZED void result_store(const struct from_points *job, size_t row, size_t column, size_t at,
                              size_t lanes, vec value)
{
    ptrdiff_t offset = square_offset(&job->square, row, column) + (ptrdiff_t)at;
    if (job->gate)
        value = where_positive(load_upto(job->gate + offset, lanes), value);
    if (job->accumulate)
        value += load_upto(job->to + offset, lanes);
    store_upto(job->to + offset, value, lanes);
}

SPECIALIZED void lanes_from_points(const struct from_points *job, size_t at, size_t lanes,
                                   size_t side, line_fn *line)
{
    vec in[WINOGRAD_SIDE], half[WINOGRAD_SIDE][WINOGRAD_SIDE], out[WINOGRAD_SIDE];
    const float *points = job->points + at;
    UNROLLED_FOR (column, WINOGRAD_SIDE) {
        UNROLLED_FOR (row, WINOGRAD_SIDE) {
            in[row] = vec_load(points);
            points += job->point_stride;
            KEEP_AS_IS(points);
        }
        line(in, half[column]);
    }
    vec bias = job->bias ? load_upto(job->bias + at, lanes) : vec_splat(0);
    vec floor = vec_splat(job->relu ? 0 : -__builtin_inff());
    UNROLLED_FOR (row, side) {
        UNROLLED_FOR (column, WINOGRAD_SIDE)
            in[column] = half[column][row];
        line(in, out);
        UNROLLED_FOR (column, side) {
            if (__builtin_expect(square_has(&job->square, row, column), true))
                result_store(job, row, column, at, lanes, vec_max(floor, out[column] + bias));
        }
    }
}

SPECIALIZED void from_points(const struct from_points *shared, size_t side, line_fn *line)
{
    const struct from_points job = *shared;
    size_t at = 0;
    for (; at + LANES <= job.channels; at += LANES)
        lanes_from_points(&job, at, LANES, side, line);
    if (at < job.channels)
        lanes_from_points(&job, at, job.channels % LANES, side, line);
}

static inline void patch_to_points_kernel(const struct to_points *job)
{
    to_points(job, WINOGRAD_SIDE, line_from_patch);
}

static inline void tile_to_points_kernel(const struct to_points *job)
{
    to_points(job, WINOGRAD_TILE, line_from_tile);
}

static inline void taps_to_points_kernel(const struct to_points *job)
{
    to_points(job, WINOGRAD_TAPS, line_from_taps);
}

static inline void tile_from_points_kernel(const struct from_points *job)
{
    from_points(job, WINOGRAD_TILE, line_to_tile);
}

static inline void taps_from_points_kernel(const struct from_points *job)
{
    from_points(job, WINOGRAD_TAPS, line_to_taps);
}

#define WINOGRAD_KERNELS                                                                           \
    {                                                                                              \
        .patch_to_points = patch_to_points_kernel, .tile_to_points = tile_to_points_kernel,        \
        .taps_to_points = taps_to_points_kernel, .tile_from_points = tile_from_points_kernel,      \
        .taps_from_points = taps_from_points_kernel, .multiply = multiply_kernel,                  \
        .add_transposed_product = add_transposed_product_kernel,                                   \
    }
