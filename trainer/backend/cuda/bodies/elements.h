/* elements.h: the kernels that take a value at a time, and those that only move values. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"
#include "trainer/model/dropout.h"
#include "trainer/model/loss.h"

/* Uploaded images to floats. */
struct load_args {
    uint32_t elements, image_values;
    const struct cuda_step *step;
    const void *images;
    float *y;
};

PORTABLE void load_element(const struct load_args *args, uint32_t i)
{
    const struct cuda_step *step = args->step;
    if (i >= step->examples * args->image_values)
        args->y[i] = 0;
    else if (step->images_are_bytes)
        args->y[i] = (float)((const uint8_t *)args->images)[i] / step->divisor;
    else
        args->y[i] = ((const float *)args->images)[i];
}

/* Bias, then ReLU. `y` may be `x`. */
struct activate_args {
    uint32_t elements, units;
    bool relu;
    const float *bias; /* or NULL */
    const float *x;
    float *y;
};

PORTABLE void activate_element(const struct activate_args *args, uint32_t i)
{
    float value = args->x[i] + (args->bias ? args->bias[i % args->units] : 0);
    args->y[i] = rectify(args->relu, value);
}

/* ReLU's gradient, in place. */
struct mask_args {
    uint32_t elements;
    const float *y;
    float *dy;
};

PORTABLE void mask_element(const struct mask_args *args, uint32_t i)
{
    float slope = args->dy[i];
    args->dy[i] = args->y[i] > 0 ? slope : 0;
}

struct scale_args {
    uint32_t elements;
    float scale, offset;
    const float *from;
    struct sink to;
};

PORTABLE void scale_element(const struct scale_args *args, uint32_t i)
{
    sink_put(args->to, i, args->from[i] * args->scale + args->offset);
}

/* `y` may be `a`. */
struct add_args {
    uint32_t elements;
    const float *a, *b;
    float *y;
};

PORTABLE void add_element(const struct add_args *args, uint32_t i)
{
    args->y[i] = args->a[i] + args->b[i];
}

/* Either way: the mask is drawn again, which costs less than storing it. */
struct dropout_args {
    uint32_t elements, example_values, layer, threshold;
    float scale;
    const struct cuda_step *step;
    const uint64_t *keys;
    const float *from;
    struct sink to;
};

PORTABLE void dropout_element(const struct dropout_args *args, uint32_t i)
{
    uint32_t example = i / args->example_values;
    bool kept = example < args->step->examples &&
                dropout_keeps(dropout_stream(args->keys[example], args->layer), args->threshold,
                              i % args->example_values);
    sink_put(args->to, i, args->from[i] * (kept ? args->scale : 0));
}

/* An activation layer, in both directions. An element of a softmax is a pixel. */
struct function_args {
    uint32_t elements, channels;
    enum activation activation;
    float alpha;
    const float *x, *dy;
    float *y;
    struct sink dx;
};

PORTABLE void function_forward_element(const struct function_args *args, uint32_t i)
{
    if (args->activation != ACTIVATION_SOFTMAX) {
        args->y[i] = activation_value(args->activation, args->alpha, args->x[i]);
        return;
    }
    struct head softmax = {LOSS_CROSS_ENTROPY, ACTIVATION_SOFTMAX, args->channels};
    head_predict(softmax, args->x + i * args->channels, args->y + i * args->channels);
}

PORTABLE void function_backward_element(const struct function_args *args, uint32_t i)
{
    if (args->activation != ACTIVATION_SOFTMAX) {
        float slope = activation_slope(args->activation, args->alpha, args->x[i], args->y[i]);
        sink_put(args->dx, i, args->dy[i] * slope);
        return;
    }
    uint32_t first = i * args->channels, end = first + args->channels;
    float shared = 0;
    for (uint32_t at = first; at < end; at++)
        shared += args->dy[at] * args->y[at];
    for (uint32_t at = first; at < end; at++)
        sink_put(args->dx, at, (args->dy[at] - shared) * args->y[at]);
}

/* Where the values of a box [examples, height, width, channels] lie in some tensor. */
struct view {
    uint32_t first, example, row, column, channel;
};

struct move_args {
    uint32_t elements, height, width, channels;
    struct view from_view, to_view;
    const float *from;
    struct sink to;
};

PORTABLE uint32_t move_place(const struct move_args *args, struct view view, uint32_t i)
{
    uint32_t pixel = i / args->channels, row = pixel / args->width;
    return view.first + row / args->height * view.example + row % args->height * view.row +
           pixel % args->width * view.column + i % args->channels * view.channel;
}

PORTABLE void move_element(const struct move_args *args, uint32_t i)
{
    sink_put(args->to, move_place(args, args->to_view, i),
             args->from[move_place(args, args->from_view, i)]);
}
