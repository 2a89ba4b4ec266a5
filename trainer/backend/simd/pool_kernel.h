/* pool_kernel.h: pooling, and the gradients that pass back through it. */
#pragma once

#include "trainer/backend/simd/kernel_tools.h"

enum {
    GRADIENT_TAPS = 9, /* a 3 x 3 window's */
    GRADIENT_VECTORS_MAX = VECTOR_REGISTERS / 16,
};

/* Taps past the end repeat the last one, and are not stored. */
SPECIALIZED void gradient_tile(const struct pooled_gradient *job, size_t tap, size_t filter,
                               size_t vectors, size_t left)
{
    const float *quads[GRADIENT_TAPS];
    vec sums[GRADIENT_TAPS][GRADIENT_VECTORS_MAX];
    UNROLLED_FOR (t, GRADIENT_TAPS) {
        quads[t] = job->quads + job->tap_at[min_u64(tap + t, job->taps - 1)];
        __asm__("" : "+r"(quads[t]));
        UNROLLED_FOR (v, vectors)
            sums[t][v] = vec_splat(0);
    }
    const float *dy = job->dy + filter;
    const uint8_t *winners = job->winners + filter;
    for (const size_t *pixel = job->pixel_at, *end = pixel + job->pixels; pixel < end; pixel++) {
        vec slopes[GRADIENT_VECTORS_MAX];
        int_vec places[GRADIENT_VECTORS_MAX];
        UNROLLED_FOR (v, vectors) {
            slopes[v] = load_upto(dy + v * LANES, left - v * LANES);
            places[v] = int_vec_load_bytes(winners + v * LANES);
        }
        UNROLLED_FOR (t, GRADIENT_TAPS) {
            vec quad = vec_repeat_quad(quads[t] + *pixel);
            UNROLLED_FOR (v, vectors)
                sums[t][v] = vec_fma(vec_pick(quad, places[v]), slopes[v], sums[t][v]);
        }
        dy += job->filters;
        winners += job->winners_stride;
    }
    UNROLLED_FOR (t, GRADIENT_TAPS) {
        UNROLLED_FOR (v, vectors) {
            if (tap + t < job->taps) {
                float *dw = job->dw + (tap + t) * job->filters + filter + v * LANES;
                store_upto(dw, load_upto(dw, left - v * LANES) + sums[t][v], left - v * LANES);
            }
        }
    }
}

static inline void pooled_gradient_kernel(const struct pooled_gradient *shared)
{
    const struct pooled_gradient job = *shared;
    size_t widest = (size_t)GRADIENT_VECTORS_MAX * LANES;
    for (size_t tap = 0; tap < job.taps; tap += GRADIENT_TAPS) {
        size_t filter = 0;
        for (; filter + widest <= job.filters; filter += widest)
            gradient_tile(&job, tap, filter, GRADIENT_VECTORS_MAX, widest);
        for (; filter < job.filters; filter += LANES)
            gradient_tile(&job, tap, filter, 1, job.filters - filter);
    }
}

static inline void unpool_kernel(size_t count, const float *dy, const uint8_t *winners, float *rows)
{
    /* For each place in reading order, 1 at the number that `winners` gives it. */
    static const float wins[POOL_QUAD][POOL_QUAD] = {
        {1, 0, 0, 0}, {0, 0, 1, 0}, {0, 1, 0, 0}, {0, 0, 0, 1}};
    for (size_t i = 0; i < count; i += LANES) {
        vec slopes = load_upto(dy + i, count - i);
        int_vec places = int_vec_load_bytes(winners + i);
        UNROLLED_FOR (r, POOL_QUAD)
            store_upto(rows + r * count + i, slopes * vec_pick(vec_repeat_quad(wins[r]), places),
                       count - i);
    }
}

SPECIALIZED vec window_max(const struct windows *job, const float *window, size_t left)
{
    vec best = load_upto(window, left);
    for (size_t tap = 1; tap < job->taps; tap++)
        best = vec_max(load_upto(window + job->tap_at[tap], left), best);
    return best;
}

static inline void pool_kernel(const struct windows *job)
{
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        for (size_t i = 0; i < job->channels; i += LANES) {
            size_t left = job->channels - i;
            vec best = window_max(job, job->x + job->pixel_at[pixel] + i, left);
            store_upto(job->y + pixel * job->channels + i, best, left);
        }
    }
}

SPECIALIZED void pool_backward_all(struct windows job, bool gate, bool accumulate)
{
    vec zero = vec_splat(0);
    for (size_t pixel = 0; pixel < job.pixels; pixel++) {
        for (size_t i = 0; i < job.channels; i += LANES) {
            size_t left = job.channels - i, corner = job.pixel_at[pixel] + i;
            vec best = window_max(&job, job.x + corner, left);
            vec unclaimed = load_upto(job.y + pixel * job.channels + i, left);
            if (gate)
                unclaimed = where_positive(best, unclaimed);
            for (size_t tap = 0; tap < job.taps; tap++) {
                size_t at = corner + job.tap_at[tap];
                vec x = load_upto(job.x + at, left), dx = vec_if_greater(best, x, zero, unclaimed);
                if (accumulate)
                    add_upto(job.dx + at, dx, left);
                else
                    store_upto(job.dx + at, dx, left);
                unclaimed = vec_if_greater(best, x, unclaimed, zero);
            }
        }
    }
}

static inline void pool_backward_kernel(const struct windows *job, bool gate, bool accumulate)
{
    if (accumulate)
        pool_backward_all(*job, gate, true);
    else
        pool_backward_all(*job, gate, false);
}

static inline void average_kernel(const struct windows *job, const float *shares)
{
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        for (size_t i = 0; i < job->channels; i += LANES) {
            size_t left = job->channels - i;
            vec sum = vec_splat(0);
            for (size_t tap = 0; tap < job->taps; tap++)
                sum += load_upto(job->x + job->pixel_at[pixel] + job->tap_at[tap] + i, left);
            store_upto(job->y + pixel * job->channels + i, sum * shares[pixel], left);
        }
    }
}

static inline void average_backward_kernel(const struct windows *job, const float *shares)
{
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        for (size_t i = 0; i < job->channels; i += LANES) {
            size_t left = job->channels - i;
            vec slope = load_upto(job->y + pixel * job->channels + i, left) * shares[pixel];
            for (size_t tap = 0; tap < job->taps; tap++)
                add_upto(job->dx + job->pixel_at[pixel] + job->tap_at[tap] + i, slope, left);
        }
    }
}
