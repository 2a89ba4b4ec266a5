/* values.h: the values of any type of image as floats, and back. */
#pragma once

#include <math.h>

#include "worker/engine/image/pixels/kernels.h"

/* The nearest whole number from 0 to `most`. NaN gives 0. */
static inline float value_round(float value, float most)
{
    return !(value > 0) ? 0 : value > most ? most : rintf(value);
}

/* Zeroed, and with the kernels' slack. Release it with free(). */
float *values_create(size_t count);

void values_load(const struct pixel_kernels *kernels, float *out, const void *in, enum dtype type,
                 size_t count);
/* Integers are rounded and clamped. */
void values_store(const struct pixel_kernels *kernels, void *out, enum dtype type, const float *in,
                  size_t count);
