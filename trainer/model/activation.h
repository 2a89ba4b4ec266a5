/* activation.h: the activation functions and their slopes, as Keras 3 defines them. */
#pragma once

#include <math.h>

#include "trainer/model/portable.h"

enum activation {
    ACTIVATION_LINEAR,
    ACTIVATION_RELU,
    ACTIVATION_SOFTMAX, /* over the channels, so the functions below do not take it */
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_RELU6,
    ACTIVATION_LEAKY_RELU, /* `alpha` is the slope below 0 */
    ACTIVATION_ELU,        /* `alpha` scales the part below 0 */
    ACTIVATION_SELU,
    ACTIVATION_GELU, /* the exact one */
    ACTIVATION_SILU,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_SOFTSIGN,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_HARD_SILU,
    ACTIVATION_EXPONENTIAL,
    ACTIVATION_COUNT
};

#define SELU_ALPHA 1.67326324F
#define SELU_SCALE 1.05070098F
#define GELU_ROOT_OF_HALF 0.70710678F
#define GELU_PEAK_DENSITY 0.39894228F

/* Each of these lets NaN through, so that it shows in the loss. */

PORTABLE float activation_sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

PORTABLE float activation_softplus(float x)
{
    return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)));
}

PORTABLE float activation_relu6(float x)
{
    return x < 0 ? 0 : x > 6 ? 6 : x;
}

PORTABLE float activation_value(enum activation activation, float alpha, float x)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_SIGMOID:
        return activation_sigmoid(x);
    case ACTIVATION_TANH:
        return tanhf(x);
    case ACTIVATION_RELU6:
        return activation_relu6(x);
    case ACTIVATION_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case ACTIVATION_ELU:
        return x < 0 ? alpha * expm1f(x) : x;
    case ACTIVATION_SELU:
        return SELU_SCALE * (x < 0 ? SELU_ALPHA * expm1f(x) : x);
    case ACTIVATION_GELU:
        return x * 0.5F * erfcf(-x * GELU_ROOT_OF_HALF);
    case ACTIVATION_SILU:
        return x * activation_sigmoid(x);
    case ACTIVATION_SOFTPLUS:
        return activation_softplus(x);
    case ACTIVATION_SOFTSIGN:
        return x / (1 + fabsf(x));
    case ACTIVATION_HARD_SIGMOID:
        return activation_relu6(x + 3) / 6;
    case ACTIVATION_HARD_SILU:
        return x * activation_relu6(x + 3) / 6;
    case ACTIVATION_EXPONENTIAL:
        return expf(x);
    default:
        return x;
    }
}

/* The derivative at x, where the value is y. */
PORTABLE float activation_slope(enum activation activation, float alpha, float x, float y)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return x > 0 ? 1.0F : 0.0F;
    case ACTIVATION_SIGMOID:
        return y * (1 - y);
    case ACTIVATION_TANH:
        return 1 - y * y;
    case ACTIVATION_RELU6:
        return x > 0 && x < 6 ? 1.0F : 0.0F;
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? 1 : alpha;
    case ACTIVATION_ELU:
        return x > 0 ? 1 : y + alpha;
    case ACTIVATION_SELU:
        return x < 0 ? y + SELU_SCALE * SELU_ALPHA : SELU_SCALE;
    case ACTIVATION_GELU:
        return 0.5F * erfcf(-x * GELU_ROOT_OF_HALF) + x * GELU_PEAK_DENSITY * expf(-0.5F * x * x);
    case ACTIVATION_SILU:
        return y + activation_sigmoid(x) * (1 - y);
    case ACTIVATION_SOFTPLUS:
        return activation_sigmoid(x);
    case ACTIVATION_SOFTSIGN:
        return (1 - fabsf(y)) * (1 - fabsf(y));
    case ACTIVATION_HARD_SIGMOID:
        return fabsf(x) < 3 ? 1.0F / 6 : 0;
    case ACTIVATION_HARD_SILU:
        return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5F;
    case ACTIVATION_EXPONENTIAL:
        return y;
    default:
        return 1;
    }
}
