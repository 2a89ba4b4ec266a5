/* norm.h: batch normalisation of x[rows, channels], with its ReLU. The rows of the blank images
 * that pad a short batch count towards nothing, and become zeros. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"

enum {
    NORM_RUN = 32 /* rows that one element sums */
};

/* `squares` is about `mean`. Merging these loses no digits, however far the mean is from 0. */
struct moments {
    float count, mean, squares;
};

/* y = (x - mean) * gain + beta. The backward pass reads this and not the parameters, whose moving
 * statistics are being updated by then. */
struct norm_channel {
    float mean, inverse_deviation, gain, beta;
};

/* The kernels that pass over x take this. */
struct norm_args {
    uint32_t elements, channels, pixels;
    bool relu;
    const struct cuda_step *step;
    const float *x, *dy;
    const struct norm_channel *settled;
    const float *sums;       /* of `shares`; NULL if the statistics do not depend on x */
    struct moments *moments; /* [runs, channels] */
    float *shares;           /* [runs, 2, channels]: of beta's gradient and of gamma's */
    float *y;
    struct sink dx;
};

PORTABLE uint32_t norm_rows(const struct norm_args *args)
{
    return args->step->examples * args->pixels;
}

PORTABLE void norm_measure_element(const struct norm_args *args, uint32_t i)
{
    uint32_t channels = args->channels, first = i / channels * NORM_RUN, rows = norm_rows(args);
    uint32_t count = least(rows - least(rows, first), NORM_RUN);
    const float *x = args->x + first * channels + i % channels;
    float sum = 0, squares = 0;
    OVERLAP_LOADS
    for (uint32_t row = 0; row < count; row++)
        sum += x[row * channels];
    float mean = count ? sum / (float)count : 0;
    OVERLAP_LOADS
    for (uint32_t row = 0; row < count; row++)
        squares += (x[row * channels] - mean) * (x[row * channels] - mean);
    struct moments moments = {(float)count, mean, squares};
    args->moments[i] = moments;
}

PORTABLE struct moments moments_merge(const struct moments *parts, uint32_t count, uint32_t stride)
{
    struct moments all = {0, 0, 0};
    float origin = parts[0].mean, sum = 0;
    OVERLAP_LOADS
    for (uint32_t i = 0; i < count; i++) {
        struct moments part = parts[i * stride];
        all.count += part.count;
        sum += part.count * (part.mean - origin);
    }
    all.mean = all.count > 0 ? origin + sum / all.count : 0;
    OVERLAP_LOADS
    for (uint32_t i = 0; i < count; i++) {
        struct moments part = parts[i * stride];
        all.squares += part.squares + part.count * (part.mean - all.mean) * (part.mean - all.mean);
    }
    return all;
}

/* Merges each run of `run` rows of from[rows, channels] into one row of `to`. */
struct norm_merge_args {
    uint32_t elements, rows, channels, run;
    const struct moments *from;
    struct moments *to;
};

PORTABLE void norm_merge_element(const struct norm_merge_args *args, uint32_t i)
{
    uint32_t channels = args->channels, first = i / channels * args->run;
    args->to[i] = moments_merge(args->from + first * channels + i % channels,
                                least(args->run, args->rows - first), channels);
}

/* An element is a channel. */
struct norm_settle_args {
    uint32_t elements, rows;
    float epsilon, momentum;
    const struct cuda_step *step;
    const struct moments *moments; /* [rows, channels], or NULL to use the moving statistics */
    const float *gamma, *beta;     /* either may be NULL */
    const float *mean, *variance;
    float *mean_gradient, *variance_gradient; /* as backend.h defines them */
    struct norm_channel *settled;
};

PORTABLE void norm_settle_element(const struct norm_settle_args *args, uint32_t i)
{
    float mean = args->mean[i], variance = args->variance[i];
    if (args->moments) {
        struct moments all = moments_merge(args->moments + i, args->rows, args->elements);
        float examples = (float)args->step->examples;
        float share = examples > 0 ? (1 - args->momentum) * examples / args->step->global_count : 0;
        float measured = examples > 0 ? all.squares / all.count : 1;
        args->mean_gradient[i] = (mean - all.mean) * share;
        args->variance_gradient[i] = (variance - measured) * share;
        mean = all.mean;
        variance = measured;
    }
    float inverse = 1 / sqrtf(variance + args->epsilon);
    struct norm_channel channel = {mean, inverse, args->gamma ? args->gamma[i] * inverse : inverse,
                                   args->beta ? args->beta[i] : 0};
    args->settled[i] = channel;
}

PORTABLE void norm_forward_element(const struct norm_args *args, uint32_t i)
{
    struct norm_channel channel = args->settled[i % args->channels];
    float value = (args->x[i] - channel.mean) * channel.gain + channel.beta;
    args->y[i] = i / args->channels < norm_rows(args) ? rectify(args->relu, value) : 0;
}

PORTABLE float norm_slope(const struct norm_args *args, uint32_t at)
{
    float slope = args->dy[at];
    return !args->relu || args->y[at] > 0 ? slope : 0;
}

PORTABLE void norm_shares_element(const struct norm_args *args, uint32_t i)
{
    uint32_t channels = args->channels, run = i / channels, column = i % channels;
    uint32_t end = least((run + 1) * NORM_RUN, norm_rows(args));
    struct norm_channel channel = args->settled[column];
    float sum = 0, weighted = 0;
    OVERLAP_LOADS
    for (uint32_t row = run * NORM_RUN; row < end; row++) {
        float slope = norm_slope(args, row * channels + column);
        sum += slope;
        weighted += slope * (args->x[row * channels + column] - channel.mean);
    }
    args->shares[2 * run * channels + column] = sum;
    args->shares[(2 * run + 1) * channels + column] = weighted * channel.inverse_deviation;
}

PORTABLE void norm_backward_element(const struct norm_args *args, uint32_t i)
{
    uint32_t column = i % args->channels, rows = norm_rows(args);
    struct norm_channel channel = args->settled[column];
    float slope = norm_slope(args, i);
    if (args->sums && rows > 0) {
        float normalised = (args->x[i] - channel.mean) * channel.inverse_deviation;
        slope -=
            (args->sums[column] + args->sums[args->channels + column] * normalised) / (float)rows;
    }
    sink_put(args->dx, i, i / args->channels < rows ? slope * channel.gain : 0);
}
