/* stem.h: a first convolution with its bias, its ReLU and a 2 x 2 pooling; see ../stem.h. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"

struct stem_shape {
    uint32_t channels, row_values, image_values; /* of x */
    uint32_t window_height, window_values;       /* a row of the window is contiguous in x */
    uint32_t height, width, units;               /* of y */
    uint32_t bias_first, weights; /* in a flat buffer: kernel[taps, units], padding, bias[units] */
    bool relu;
};

/* A winner is the place of a pooling window's maximum, 2 * row + column, or else this. */
#define STEM_NO_WINNER 4

struct stem_forward_args {
    uint32_t elements;
    struct stem_shape shape;
    const float *parameters, *x;
    float *y;
    uint8_t *winners;
};

/* The first value of x that counts towards a row of y. Rows run on from example to example. */
PORTABLE uint32_t stem_row_source(const struct stem_shape *shape, uint32_t row)
{
    return row / shape->height * shape->image_values + row % shape->height * 2 * shape->row_values;
}

PORTABLE void stem_forward_element(const struct stem_forward_args *args, uint32_t i)
{
    const struct stem_shape *shape = &args->shape;
    uint32_t unit = i % shape->units, pixel = i / shape->units;
    uint32_t right = shape->channels, down = shape->row_values;
    uint32_t source =
        stem_row_source(shape, pixel / shape->width) + pixel % shape->width * 2 * right;
    float bias = args->parameters[shape->bias_first + unit], sums[4] = {bias, bias, bias, bias};
    for (uint32_t row = 0, weight = unit; row < shape->window_height; row++, source += down) {
        for (uint32_t tap = 0; tap < shape->window_values; tap++, weight += shape->units) {
            const float *x = args->x + source + tap, factor = args->parameters[weight];
            sums[0] += x[0] * factor;
            sums[1] += x[right] * factor;
            sums[2] += x[down] * factor;
            sums[3] += x[down + right] * factor;
        }
    }
    float top = sums[0];
    uint8_t winner = 0;
    for (uint8_t place = 1; place < 4; place++) {
        winner = sums[place] > top ? place : winner;
        top = sums[place] > top ? sums[place] : top;
    }
    args->y[i] = shape->relu && top < 0 ? 0 : top;
    args->winners[i] = !shape->relu || top > 0 ? winner : STEM_NO_WINNER;
}

/* What each row of y adds to each weight's gradient, as shares[rows, weights]. */
struct stem_backward_args {
    uint32_t elements;
    struct stem_shape shape;
    const float *x, *dy;
    const uint8_t *winners;
    float *shares;
};

PORTABLE void stem_backward_element(const struct stem_backward_args *args, uint32_t i)
{
    const struct stem_shape *shape = &args->shape;
    uint32_t row = i / shape->weights, weight = i % shape->weights;
    bool is_bias = weight >= shape->bias_first;
    uint32_t place = is_bias ? weight - shape->bias_first : weight;
    uint32_t tap = place / shape->units, tap_row = tap / shape->window_values;
    if (tap_row >= shape->window_height) {
        args->shares[i] = 0; /* padding */
        return;
    }
    uint32_t right = shape->channels, down = shape->row_values;
    uint32_t source = stem_row_source(shape, row) + tap_row * down + tap % shape->window_values;
    uint32_t first = row * shape->width * shape->units + place % shape->units;
    float sum = 0;
    for (uint32_t column = 0; column < shape->width; column++) {
        uint32_t at = first + column * shape->units, winner = args->winners[at];
        float x = args->x[source + (winner >> 1 & 1) * down + (2 * column + (winner & 1)) * right];
        float slope = args->dy[at];
        sum += (winner == STEM_NO_WINNER ? 0 : slope) * (is_bias ? 1 : x);
    }
    args->shares[i] = sum;
}
