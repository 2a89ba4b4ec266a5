/* norm_kernel.h: batch normalisation's passes over an image, alone or with 2 x 2 max pooling. */
#pragma once

#include "trainer/backend/simd/kernel_tools.h"

enum {
    /* Few enough that memory is still read nearly in order, however many channels there are. */
    MOMENTS_BLOCK = 8
};

SPECIALIZED void moments_block(const struct moments *job, size_t pixel, size_t pixels,
                               bool weighted)
{
    for (size_t i = 0; i < job->channels; i += LANES) {
        size_t left = job->channels - i, at = pixel * job->channels + i;
        vec centre = load_upto(job->centres + i, left);
        vec sum = vec_splat(0), products = vec_splat(0);
        UNROLLED_FOR (p, pixels) {
            vec offset = load_upto(job->x + at + p * job->channels, left) - centre;
            vec weight = weighted ? load_upto(job->weights + at + p * job->channels, left) : offset;
            sum += weight;
            products = vec_fma(weight, offset, products);
        }
        add_upto(job->sums + i, sum, left);
        add_upto(job->products + i, products, left);
    }
}

SPECIALIZED void moments_all(struct moments job, bool weighted)
{
    size_t pixel = 0;
    for (; pixel + MOMENTS_BLOCK <= job.pixels; pixel += MOMENTS_BLOCK)
        moments_block(&job, pixel, MOMENTS_BLOCK, weighted);
    for (; pixel < job.pixels; pixel++)
        moments_block(&job, pixel, 1, weighted);
}

static inline void moments_kernel(const struct moments *job)
{
    if (job->weights)
        moments_all(*job, true);
    else
        moments_all(*job, false);
}

/* One vector of channels' share of a `struct norm`'s tables. */
struct norm_lanes {
    vec mean, scale, shift, drift, tilt;
};

SPECIALIZED struct norm_lanes norm_lanes(const struct norm *job, size_t i, size_t left)
{
    return (struct norm_lanes){load_upto(job->means + i, left), load_upto(job->scales + i, left),
                               load_upto(job->shifts + i, left), load_upto(job->drifts + i, left),
                               load_upto(job->tilts + i, left)};
}

SPECIALIZED vec norm_value(struct norm_lanes lanes, vec x)
{
    return vec_fma(x - lanes.mean, lanes.scale, lanes.shift);
}

SPECIALIZED vec norm_slope(const struct norm *job, struct norm_lanes lanes, vec x, vec dy)
{
    vec dx = vec_fma(x - lanes.mean, lanes.tilt, dy + lanes.drift) * lanes.scale;
    return job->gate ? where_positive(x, dx) : dx;
}

SPECIALIZED vec norm_floor(const struct norm *job)
{
    return vec_splat(job->relu ? 0 : -__builtin_inff());
}

/* The functions below take one vector of channels. `at` is its place in x, and `out` in y. */

SPECIALIZED void norm_pixel(const struct norm *job, struct norm_lanes lanes, size_t at, size_t left)
{
    vec y = norm_value(lanes, load_upto(job->x + at, left));
    store_upto(job->y + at, vec_max(norm_floor(job), y), left);
}

SPECIALIZED void norm_pixel_backward(const struct norm *job, struct norm_lanes lanes, size_t at,
                                     vec dy, size_t left)
{
    store_upto(job->dx + at, norm_slope(job, lanes, load_upto(job->x + at, left), dy), left);
}

SPECIALIZED size_t quad_place(const struct norm *job, size_t corner, size_t place)
{
    return corner + (place / 2 * job->width + place % 2) * job->channels;
}

SPECIALIZED void norm_quad(const struct norm *job, struct norm_lanes lanes, size_t at, size_t out,
                           size_t left)
{
    vec chosen = load_upto(job->x + at, left), best = norm_value(lanes, chosen);
    UNROLLED_FOR (later, POOL_QUAD - 1) {
        vec x = load_upto(job->x + quad_place(job, at, later + 1), left), y = norm_value(lanes, x);
        chosen = vec_if_greater(y, best, x, chosen);
        best = vec_max(y, best);
    }
    store_upto(job->chosen + out, chosen, left);
    store_upto(job->y + out, vec_max(norm_floor(job), best), left);
}

SPECIALIZED void norm_quad_backward(const struct norm *job, struct norm_lanes lanes, size_t at,
                                    size_t out, size_t left)
{
    vec best = norm_value(lanes, load_upto(job->chosen + out, left));
    vec unclaimed = load_upto(job->y + out, left), zero = vec_splat(0);
    UNROLLED_FOR (place, POOL_QUAD) {
        size_t here = quad_place(job, at, place);
        vec y = norm_value(lanes, load_upto(job->x + here, left));
        norm_pixel_backward(job, lanes, here, vec_if_greater(best, y, zero, unclaimed), left);
        unclaimed = vec_if_greater(best, y, unclaimed, zero);
    }
}

SPECIALIZED void norm_pixels(const struct norm *job, size_t first, size_t end, bool backward)
{
    for (size_t pixel = first; pixel < end; pixel++) {
        for (size_t i = 0; i < job->channels; i += LANES) {
            size_t left = job->channels - i, at = pixel * job->channels + i;
            struct norm_lanes lanes = norm_lanes(job, i, left);
            if (!backward)
                norm_pixel(job, lanes, at, left);
            else
                norm_pixel_backward(job, lanes, at,
                                    job->chosen ? vec_splat(0) : load_upto(job->y + at, left),
                                    left);
        }
    }
}

SPECIALIZED void norm_quads(const struct norm *job, bool backward)
{
    size_t out = 0;
    for (size_t row = 0; row + 1 < job->height; row += 2) {
        for (size_t column = 0; column + 1 < job->width; column += 2, out += job->channels) {
            for (size_t i = 0; i < job->channels; i += LANES) {
                size_t left = job->channels - i;
                size_t at = (row * job->width + column) * job->channels + i;
                if (backward)
                    norm_quad_backward(job, norm_lanes(job, i, left), at, out + i, left);
                else
                    norm_quad(job, norm_lanes(job, i, left), at, out + i, left);
            }
        }
    }
}

static inline void norm_kernel(const struct norm *shared)
{
    const struct norm job = *shared;
    if (job.chosen)
        norm_quads(&job, false);
    else
        norm_pixels(&job, 0, job.height * job.width, false);
}

static inline void norm_backward_kernel(const struct norm *shared)
{
    const struct norm job = *shared;
    size_t rows_done = 0;
    if (job.chosen) {
        norm_quads(&job, true);
        /* Pixels that pooling drops still count in the statistics. */
        rows_done = job.height / 2 * 2;
        for (size_t row = 1; job.width % 2 && row <= rows_done; row++)
            norm_pixels(&job, row * job.width - 1, row * job.width, true);
    }
    norm_pixels(&job, rows_done * job.width, job.height * job.width, true);
}
