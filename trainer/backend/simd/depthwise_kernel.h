/* depthwise_kernel.h: a convolution of each channel on its own, with a channel in each lane. */
#pragma once

#include "trainer/backend/simd/kernel_tools.h"

enum {
    DEPTHWISE_PIXELS = 4 /* share each load of a weight, and hide the FMA's latency */
};

SPECIALIZED void depthwise_tile(const struct depthwise *job, size_t pixel, size_t pixels, size_t i)
{
    const struct windows *windows = &job->windows;
    size_t channels = windows->channels, left = channels - i;
    vec sums[DEPTHWISE_PIXELS];
    UNROLLED_FOR (p, pixels)
        sums[p] = job->bias ? load_upto(job->bias + i, left) : vec_splat(0);
    for (size_t tap = 0; tap < windows->taps; tap++) {
        vec weight = load_upto(job->kernel + tap * channels + i, left);
        const float *x = windows->x + windows->tap_at[tap] + i;
        UNROLLED_FOR (p, pixels)
            sums[p] = vec_fma(load_upto(x + windows->pixel_at[pixel + p], left), weight, sums[p]);
    }
    UNROLLED_FOR (p, pixels)
        store_upto(windows->y + (pixel + p) * channels + i,
                   job->relu ? vec_max(vec_splat(0), sums[p]) : sums[p], left);
}

SPECIALIZED void depthwise_tile_backward(const struct depthwise *job, size_t pixel, size_t pixels,
                                         size_t i)
{
    const struct windows *windows = &job->windows;
    size_t channels = windows->channels, left = channels - i;
    vec slopes[DEPTHWISE_PIXELS];
    UNROLLED_FOR (p, pixels)
        slopes[p] = load_upto(windows->y + (pixel + p) * channels + i, left);
    for (size_t tap = 0; job->dw && tap < windows->taps; tap++) {
        const float *x = windows->x + windows->tap_at[tap] + i;
        vec sum = vec_splat(0);
        UNROLLED_FOR (p, pixels)
            sum = vec_fma(load_upto(x + windows->pixel_at[pixel + p], left), slopes[p], sum);
        add_upto(job->dw + tap * channels + i, sum, left);
    }
    for (size_t tap = 0; windows->dx && tap < windows->taps; tap++) {
        vec weight = load_upto(job->kernel + tap * channels + i, left);
        float *dx = windows->dx + windows->tap_at[tap] + i;
        UNROLLED_FOR (p, pixels)
            add_upto(dx + windows->pixel_at[pixel + p], slopes[p] * weight, left);
    }
}

SPECIALIZED void depthwise_pixels(const struct depthwise *job, size_t pixel, size_t pixels,
                                  bool backward)
{
    for (size_t i = 0; i < job->windows.channels; i += LANES) {
        if (backward)
            depthwise_tile_backward(job, pixel, pixels, i);
        else
            depthwise_tile(job, pixel, pixels, i);
    }
}

SPECIALIZED void depthwise_all(struct depthwise job, bool backward)
{
    size_t pixel = 0;
    for (; pixel + DEPTHWISE_PIXELS <= job.windows.pixels; pixel += DEPTHWISE_PIXELS)
        depthwise_pixels(&job, pixel, DEPTHWISE_PIXELS, backward);
    for (; pixel < job.windows.pixels; pixel++)
        depthwise_pixels(&job, pixel, 1, backward);
}

static inline void depthwise_kernel(const struct depthwise *job)
{
    depthwise_all(*job, false);
}

static inline void depthwise_backward_kernel(const struct depthwise *job)
{
    depthwise_all(*job, true);
}
