/* windows.h: pooling and depthwise convolution. Neighbouring elements are neighbouring channels,
 * so loads coalesce, and gradients are gathered, so that nothing needs an atomic. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"

/* How windows slide down an image, or across it. */
struct slide {
    uint32_t inputs, outputs, window, stride, padding;
};

struct window_span {
    uint32_t first, end;
};

/* The inputs in an output's window, less the padding. It may be that first > end. */
PORTABLE struct window_span slide_inputs(struct slide slide, uint32_t output)
{
    uint32_t first = output * slide.stride, end = first + slide.window;
    struct window_span span = {first - least(first, slide.padding),
                               least(end - least(end, slide.padding), slide.inputs)};
    return span;
}

/* The outputs that have an input in their windows. */
PORTABLE struct window_span slide_outputs(struct slide slide, uint32_t input)
{
    uint32_t at = input + slide.padding;
    struct window_span span = {at < slide.window ? 0 : (at - slide.window) / slide.stride + 1,
                               least(at / slide.stride + 1, slide.outputs)};
    return span;
}

PORTABLE uint32_t slide_tap(struct slide slide, uint32_t output, uint32_t input)
{
    return input + slide.padding - output * slide.stride;
}

/* All the kernels below take this. */
struct window_args {
    uint32_t elements;
    struct slide down, across;
    uint32_t channels, multiplier; /* y has their product */
    uint32_t rows, run;            /* of y in the batch, and in one row of `shares` */
    const float *x, *w, *dy;
    float *y, *shares;
    uint32_t *winners; /* where in x each maximum is; NULL for an average */
    struct sink dx;
};

struct spot {
    uint32_t example, row, column, channel;
};

PORTABLE struct spot spot_of(uint32_t i, uint32_t height, uint32_t width, uint32_t channels)
{
    uint32_t pixel = i / channels, row = pixel / width;
    struct spot spot = {row / height, row % height, pixel % width, i % channels};
    return spot;
}

PORTABLE struct spot window_spot_in_x(const struct window_args *args, uint32_t i)
{
    return spot_of(i, args->down.inputs, args->across.inputs, args->channels);
}

PORTABLE struct spot window_spot_in_y(const struct window_args *args, uint32_t i)
{
    return spot_of(i, args->down.outputs, args->across.outputs, args->channels * args->multiplier);
}

/* These three give the index of a pixel's first channel, or a tap's. */
PORTABLE uint32_t window_x(const struct window_args *args, uint32_t example, uint32_t row,
                           uint32_t column)
{
    return ((example * args->down.inputs + row) * args->across.inputs + column) * args->channels;
}

PORTABLE uint32_t window_y(const struct window_args *args, uint32_t example, uint32_t row,
                           uint32_t column)
{
    return ((example * args->down.outputs + row) * args->across.outputs + column) * args->channels *
           args->multiplier;
}

PORTABLE uint32_t window_w(const struct window_args *args, uint32_t tap_row, uint32_t tap_column)
{
    return (tap_row * args->across.window + tap_column) * args->channels * args->multiplier;
}

PORTABLE float pool_area(const struct window_args *args, uint32_t row, uint32_t column)
{
    struct window_span rows = slide_inputs(args->down, row),
                       columns = slide_inputs(args->across, column);
    return (float)((rows.end - rows.first) * (columns.end - columns.first));
}

PORTABLE void pool_forward_element(const struct window_args *args, uint32_t i)
{
    struct spot at = window_spot_in_y(args, i);
    struct window_span rows = slide_inputs(args->down, at.row);
    struct window_span columns = slide_inputs(args->across, at.column);
    uint32_t winner = window_x(args, at.example, rows.first, columns.first) + at.channel;
    float sum = 0, top = -INFINITY;
    for (uint32_t row = rows.first; row < rows.end; row++) {
        for (uint32_t column = columns.first; column < columns.end; column++) {
            uint32_t source = window_x(args, at.example, row, column) + at.channel;
            float x = args->x[source];
            bool wins = x > top || isnan(x);
            winner = wins ? source : winner;
            top = wins ? x : top;
            sum += x;
        }
    }
    args->y[i] = args->winners ? top : sum / pool_area(args, at.row, at.column);
    if (args->winners)
        args->winners[i] = winner;
}

PORTABLE void pool_backward_element(const struct window_args *args, uint32_t i)
{
    struct spot at = window_spot_in_x(args, i);
    struct window_span rows = slide_outputs(args->down, at.row);
    struct window_span columns = slide_outputs(args->across, at.column);
    float sum = 0;
    for (uint32_t row = rows.first; row < rows.end; row++) {
        for (uint32_t column = columns.first; column < columns.end; column++) {
            uint32_t output = window_y(args, at.example, row, column) + at.channel;
            float slope = args->dy[output];
            if (args->winners)
                sum += args->winners[output] == i ? slope : 0;
            else
                sum += slope / pool_area(args, row, column);
        }
    }
    sink_put(args->dx, i, sum);
}

PORTABLE void depthwise_forward_element(const struct window_args *args, uint32_t i)
{
    struct spot at = window_spot_in_y(args, i);
    struct window_span rows = slide_inputs(args->down, at.row);
    struct window_span columns = slide_inputs(args->across, at.column);
    const float *x = args->x + at.channel / args->multiplier, *w = args->w + at.channel;
    float sum = 0;
    for (uint32_t row = rows.first; row < rows.end; row++)
        for (uint32_t column = columns.first; column < columns.end; column++)
            sum += x[window_x(args, at.example, row, column)] *
                   w[window_w(args, slide_tap(args->down, at.row, row),
                              slide_tap(args->across, at.column, column))];
    args->y[i] = sum;
}

PORTABLE void depthwise_backward_element(const struct window_args *args, uint32_t i)
{
    struct spot at = window_spot_in_x(args, i);
    struct window_span rows = slide_outputs(args->down, at.row);
    struct window_span columns = slide_outputs(args->across, at.column);
    uint32_t first = at.channel * args->multiplier;
    float sum = 0;
    for (uint32_t row = rows.first; row < rows.end; row++) {
        for (uint32_t column = columns.first; column < columns.end; column++) {
            const float *dy = args->dy + window_y(args, at.example, row, column);
            const float *w = args->w + window_w(args, slide_tap(args->down, row, at.row),
                                                slide_tap(args->across, column, at.column));
            for (uint32_t unit = first; unit < first + args->multiplier; unit++)
                sum += dy[unit] * w[unit];
        }
    }
    sink_put(args->dx, i, sum);
}

/* What each run of y's rows adds to each weight's gradient, as shares[runs, weights]. */
PORTABLE void depthwise_shares_element(const struct window_args *args, uint32_t i)
{
    struct slide down = args->down, across = args->across;
    struct spot tap = spot_of(i, down.window, across.window, args->channels * args->multiplier);
    const float *x = args->x + tap.channel / args->multiplier, *dy = args->dy + tap.channel;
    uint32_t first = tap.example * args->run, end = least(first + args->run, args->rows);
    float sum = 0;
    for (uint32_t batch_row = first; batch_row < end; batch_row++) {
        uint32_t example = batch_row / down.outputs, row = batch_row % down.outputs;
        /* Above and to the left of the image, these wrap round to more than its size. */
        uint32_t x_row = row * down.stride + tap.row - down.padding;
        for (uint32_t column = 0; x_row < down.inputs && column < across.outputs; column++) {
            uint32_t x_column = column * across.stride + tap.column - across.padding;
            if (x_column < across.inputs)
                sum += x[window_x(args, example, x_row, x_column)] *
                       dy[window_y(args, example, row, column)];
        }
    }
    args->shares[i] = sum;
}
