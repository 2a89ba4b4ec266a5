/* element_kernel.h: activations, dropout and scaling. They follow activation.h and dropout.h. */
#pragma once

#include "common/base/alloc.h"
#include "trainer/backend/simd/kernel_tools.h"

typedef uint32_t bits_vec __attribute__((vector_size(sizeof(vec))));

/* NaN passes through this and all that follow. */
SPECIALIZED vec vec_clamp(vec x, float low, float high)
{
    return vec_max(vec_splat(low), vec_if_greater(x, vec_splat(high), vec_splat(high), x));
}

SPECIALIZED vec vec_abs(vec x)
{
    return (vec)((bits_vec)x & 0x7fffffffU);
}

/* The highest power's coefficient comes first. */
SPECIALIZED vec polynomial(vec x, const float *coefficients, size_t count)
{
    vec sum = vec_splat(coefficients[0]);
    UNROLLED_FOR (i, count - 1)
        sum = vec_fma(sum, x, vec_splat(coefficients[i + 1]));
    return sum;
}

/* exp(x) = 2 * half_power * (1 + rest). Half of the power of two is a float wherever exp(x) is. */
struct exponential {
    vec half_power, rest;
};

SPECIALIZED struct exponential exponential(vec x)
{
    static const float taylor[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                   1.0F / 6,    1.0F / 2,   1};
    /* Adding this rounds to a whole number, and leaves that in the low bits. */
    const float rounder = 0x1.8p23F;
    /* ln 2, in a part whose multiples are exact and the remainder. */
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
    x = vec_clamp(x, -87.5F, 89);
    vec rounded = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(rounder)), n = rounded - rounder;
    vec r = vec_fma(n, vec_splat(-ln2_low), vec_fma(n, vec_splat(-ln2_high), x));
    return (struct exponential){(vec)(((bits_vec)rounded + 126) << 23),
                                r * polynomial(r, taylor, COUNT_OF(taylor))};
}

SPECIALIZED vec vec_exp(vec x)
{
    struct exponential e = exponential(x);
    return vec_fma(e.half_power, e.rest, e.half_power) * 2;
}

SPECIALIZED vec vec_expm1(vec x)
{
    struct exponential e = exponential(x);
    return vec_fma(e.half_power, e.rest, e.half_power - 0.5F) * 2;
}

/* For x from 0 to 1, as 2 atanh(x / (2 + x)). */
SPECIALIZED vec vec_log1p(vec x)
{
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    vec s = x / (2 + x);
    return s * polynomial(s * s, series, COUNT_OF(series));
}

SPECIALIZED vec vec_sigmoid(vec x)
{
    return 1 / (1 + vec_exp(-x));
}

SPECIALIZED vec by_sign(vec x, vec if_positive, vec otherwise)
{
    return vec_if_greater(x, vec_splat(0), if_positive, otherwise);
}

/* `inside` where x lies strictly between the bounds, and 0 elsewhere. */
SPECIALIZED vec between(vec x, float low, float high, vec inside)
{
    return where_positive(x - low, where_positive(high - x, inside));
}

struct curve {
    vec value, slope;
};

/* With erfc from Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7. */
SPECIALIZED struct curve gelu_curve(vec x)
{
    static const float fit[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F,
                                0.254829592F};
    vec t = 1 / (1 + 0.3275911F * GELU_ROOT_OF_HALF * vec_abs(x)), bell = vec_exp(-0.5F * x * x);
    vec tail = 0.5F * t * polynomial(t, fit, COUNT_OF(fit)) * bell;
    vec below = by_sign(x, 1 - tail, tail);
    return (struct curve){x * below, below + x * GELU_PEAK_DENSITY * bell};
}

SPECIALIZED struct curve tanh_curve(vec x)
{
    vec e = vec_expm1(2 * vec_clamp(x, -10, 10)), y = e / (e + 2);
    return (struct curve){y, 1 - y * y};
}

SPECIALIZED struct curve selu_curve(vec x)
{
    vec low = SELU_SCALE * SELU_ALPHA * vec_expm1(x);
    return (struct curve){by_sign(-x, low, SELU_SCALE * x),
                          by_sign(-x, low + SELU_SCALE * SELU_ALPHA, vec_splat(SELU_SCALE))};
}

/* Whichever half the caller does not use, the compiler leaves out. */
SPECIALIZED struct curve curve_at(enum activation activation, float alpha, vec x)
{
    vec zero = vec_splat(0), one = vec_splat(1), y;
    switch (activation) {
    case ACTIVATION_RELU:
        return (struct curve){vec_max(zero, x), where_positive(x, one)};
    case ACTIVATION_SIGMOID:
        y = vec_sigmoid(x);
        return (struct curve){y, y * (1 - y)};
    case ACTIVATION_TANH:
        return tanh_curve(x);
    case ACTIVATION_RELU6:
        return (struct curve){vec_clamp(x, 0, 6), between(x, 0, 6, one)};
    case ACTIVATION_LEAKY_RELU:
        return (struct curve){by_sign(x, x, alpha * x), by_sign(x, one, vec_splat(alpha))};
    case ACTIVATION_ELU:
        y = alpha * vec_expm1(x);
        return (struct curve){by_sign(x, x, y), by_sign(x, one, y + alpha)};
    case ACTIVATION_SELU:
        return selu_curve(x);
    case ACTIVATION_GELU:
        return gelu_curve(x);
    case ACTIVATION_SILU:
        y = vec_sigmoid(x);
        return (struct curve){x * y, x * y + y * (1 - x * y)};
    case ACTIVATION_SOFTPLUS:
        return (struct curve){vec_max(zero, x) + vec_log1p(vec_exp(-vec_abs(x))), vec_sigmoid(x)};
    case ACTIVATION_SOFTSIGN:
        y = 1 / (1 + vec_abs(x));
        return (struct curve){x * y, y * y};
    case ACTIVATION_HARD_SIGMOID:
        return (struct curve){vec_clamp(x + 3, 0, 6) / 6, between(x, -3, 3, one / 6)};
    case ACTIVATION_HARD_SILU:
        return (struct curve){x * vec_clamp(x + 3, 0, 6) / 6,
                              by_sign(3 - x, where_positive(x + 3, x / 3 + 0.5F), one)};
    case ACTIVATION_EXPONENTIAL:
        y = vec_exp(x);
        return (struct curve){y, y};
    default:
        return (struct curve){x, one};
    }
}

/* The choice of curve stays in the loop: it is always predicted, and costs far less than memory. */
static inline void activate_kernel(enum activation activation, float alpha, size_t count,
                                   const float *x, float *y)
{
    for (size_t i = 0; i < count; i += LANES)
        store_upto(y + i, curve_at(activation, alpha, load_upto(x + i, count - i)).value,
                   count - i);
}

static inline void activate_backward_kernel(enum activation activation, float alpha, size_t count,
                                            const float *x, const float *dy, float *dx)
{
    for (size_t i = 0; i < count; i += LANES) {
        vec slope = curve_at(activation, alpha, load_upto(x + i, count - i)).slope;
        store_upto(dx + i, load_upto(dy + i, count - i) * slope, count - i);
    }
}

static inline void dropout_kernel(struct dropout_stream stream, float rate, size_t count,
                                  const float *from, float *to)
{
    bits_vec counter;
    for (uint32_t lane = 0; lane < LANES; lane++)
        counter[lane] = stream.start + lane * DROPOUT_STEP;
    vec threshold = vec_splat((float)dropout_threshold(rate)), boost = vec_splat(1 / (1 - rate));
    for (size_t i = 0; i < count; i += LANES, counter += LANES * DROPOUT_STEP) {
        bits_vec z = (counter ^ (counter >> 16)) * DROPOUT_FIRST_FACTOR;
        z = (z ^ (z >> 13) ^ stream.salt) * DROPOUT_SECOND_FACTOR;
        vec factor =
            vec_if_greater(threshold, vec_from_ints((int_vec)(z >> 8)), vec_splat(0), boost);
        store_upto(to + i, load_upto(from + i, count - i) * factor, count - i);
    }
}

static inline void scale_kernel(size_t count, const float *from, float scale, float offset,
                                float *to)
{
    for (size_t i = 0; i < count; i += LANES)
        store_upto(to + i, load_upto(from + i, count - i) * scale + offset, count - i);
}
