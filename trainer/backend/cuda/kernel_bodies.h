/* kernel_bodies.h: what each of our kernels does for one element, as C and as CUDA.
 *
 * Kernel NAME is NAME_element(args, i) for every i below args->elements, in any order or all at
 * once. No element reads what another writes, and none uses atomics, so results are repeatable.
 * Every pointer is to device memory, and no tensor has more than INT32_MAX values. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "trainer/model/optimizer.h"

#ifdef __CUDACC__
#define KERNEL_BODY static __host__ __device__ __forceinline__
#else
#define KERNEL_BODY static inline
#endif

/* For a loop that would otherwise wait for each of its loads in turn. */
#ifdef __CUDA_ARCH__
#define OVERLAP_LOADS _Pragma("unroll 16")
#else
#define OVERLAP_LOADS
#endif

/* All that changes from step to step. It is uploaded with the batch, so one graph serves them all:
 * a short batch is padded with blank images, which get no loss and no gradient. */
struct step {
    uint32_t examples;
    uint32_t labelled; /* `examples`, or 0 */
    float global_count;
    float divisor;
    float rate;
    bool images_are_bytes;
};

/* Uploaded images to floats. */
struct load_args {
    uint32_t elements, image_values;
    const struct step *step;
    const void *images;
    float *y;
};

KERNEL_BODY void load_element(const struct load_args *args, uint32_t i)
{
    const struct step *step = args->step;
    if (i >= step->examples * args->image_values)
        args->y[i] = 0;
    else if (step->images_are_bytes)
        args->y[i] = (float)((const uint8_t *)args->images)[i] / step->divisor;
    else
        args->y[i] = ((const float *)args->images)[i];
}

/* A first convolution with its bias, its ReLU and a 2 x 2 pooling; see stem.h. */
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
KERNEL_BODY uint32_t stem_row_source(const struct stem_shape *shape, uint32_t row)
{
    return row / shape->height * shape->image_values + row % shape->height * 2 * shape->row_values;
}

KERNEL_BODY void stem_forward_element(const struct stem_forward_args *args, uint32_t i)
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

KERNEL_BODY void stem_backward_element(const struct stem_backward_args *args, uint32_t i)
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

/* Bias, then ReLU. `y` may be `x`. */
struct activate_args {
    uint32_t elements, units;
    bool relu;
    const float *bias; /* or NULL */
    const float *x;
    float *y;
};

KERNEL_BODY void activate_element(const struct activate_args *args, uint32_t i)
{
    float value = args->x[i] + (args->bias ? args->bias[i % args->units] : 0);
    args->y[i] = args->relu && value < 0 ? 0 : value; /* unlike fmaxf, this keeps a NaN */
}

/* ReLU's gradient, in place. */
struct mask_args {
    uint32_t elements;
    const float *y;
    float *dy;
};

KERNEL_BODY void mask_element(const struct mask_args *args, uint32_t i)
{
    float slope = args->dy[i];
    args->dy[i] = args->y[i] > 0 ? slope : 0;
}

/* Adds up each run of `run` rows of x[rows, columns] into one row of y. */
struct fold_args {
    uint32_t elements, rows, columns, run;
    const float *x;
    float *y;
};

KERNEL_BODY void fold_element(const struct fold_args *args, uint32_t i)
{
    uint32_t first = i / args->columns * args->run, column = i % args->columns;
    uint32_t end = first + args->run < args->rows ? first + args->run : args->rows;
    float sum = 0;
    OVERLAP_LOADS
    for (uint32_t row = first; row < end; row++)
        sum += args->x[row * args->columns + column];
    args->y[i] = sum;
}

struct outcome {
    float loss;
    uint32_t correct;
};

/* The last bias, the softmax, the loss and its gradient. An element is an example. */
struct softmax_args {
    uint32_t elements, classes;
    const struct step *step;
    const int32_t *labels;
    const float *bias, *x;
    float *probabilities, *dx;
    struct outcome *outcomes;
};

KERNEL_BODY void softmax_element(const struct softmax_args *args, uint32_t example)
{
    uint32_t classes = args->classes, best = 0;
    const float *__restrict__ x = args->x + example * classes, *__restrict__ bias = args->bias;
    float *__restrict__ probabilities = args->probabilities + example * classes;
    float *__restrict__ dx = args->dx + example * classes;
    bool labelled = example < args->step->labelled;
    uint32_t label = labelled ? (uint32_t)args->labels[example] : 0;
    float global_count = args->step->global_count;

    float top = x[0] + bias[0], sum = 0;
    for (uint32_t i = 1; i < classes; i++) {
        float logit = x[i] + bias[i];
        best = logit > top ? i : best;
        top = logit > top ? logit : top;
    }
    for (uint32_t i = 0; i < classes; i++)
        sum += expf(x[i] + bias[i] - top);
    args->outcomes[example].loss = logf(sum) - (x[label] + bias[label] - top);
    args->outcomes[example].correct = best == label;
    for (uint32_t i = 0; i < classes; i++) {
        float probability = expf(x[i] + bias[i] - top) / sum;
        probabilities[i] = probability;
        dx[i] = labelled ? (probability - (i == label ? 1.0F : 0.0F)) / global_count : 0;
    }
}

struct totals {
    double loss;
    uint64_t correct, examples;
};

/* Adds a batch's outcomes to the totals, in order. It has one element. */
struct tally_args {
    uint32_t elements;
    const struct step *step;
    const struct outcome *outcomes;
    struct totals *totals;
};

KERNEL_BODY void tally_element(const struct tally_args *args, uint32_t only)
{
    struct totals totals = args->totals[only];
    uint32_t labelled = args->step->labelled;
    for (uint32_t i = 0; i < labelled; i++) {
        totals.loss += args->outcomes[i].loss;
        totals.correct += args->outcomes[i].correct;
    }
    totals.examples += labelled;
    args->totals[only] = totals;
}

/* optimizer_apply. Slots that the kind lacks are NULL. */
struct update_args {
    uint32_t elements;
    enum optimizer_kind kind;
    const struct step *step;
    const float *gradients;
    float *parameters, *squares, *means;
};

KERNEL_BODY void update_element(const struct update_args *args, uint32_t i)
{
    float gradient = args->gradients[i], parameter = args->parameters[i], rate = args->step->rate;
    float direction = gradient;
    switch (args->kind) {
    case OPTIMIZER_ADAM: {
        float mean = args->means[i], square = args->squares[i];
        args->means[i] = mean += (gradient - mean) * ADAM_MEAN_SHARE;
        args->squares[i] = square += (gradient * gradient - square) * ADAM_SQUARE_SHARE;
        direction = mean / (sqrtf(square) + OPTIMIZER_EPSILON);
        break;
    }
    case OPTIMIZER_RMSPROP: {
        float square = args->squares[i];
        args->squares[i] = square += (gradient * gradient - square) * RMSPROP_SQUARE_SHARE;
        direction = gradient / sqrtf(square + OPTIMIZER_EPSILON);
        break;
    }
    default:
        break;
    }
    args->parameters[i] = parameter - rate * direction;
}
