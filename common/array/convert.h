/* convert.h: values from one dtype to another, divided on the way if they become floats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/array/dtype.h"

struct converter {
    enum dtype to;
    double divisor;
    /* Pixels to float32, the one case that is hot. */
    void (*bytes_to_floats)(float *out, const uint8_t *in, size_t count, float divisor);
};

/* A float32 result is exactly (float)value / (float)divisor, as TensorFlow's cast and divide. */
struct converter converter_make(enum dtype to, double divisor);
/* With no divisor. It costs nothing to make, and is slower from uint8 to float32. */
struct converter converter_make_plain(enum dtype to);

/* `in` need not be aligned. False if a value does not fit an integer dtype. */
bool converter_run(const struct converter *converter, void *out, const void *in, enum dtype from,
                   size_t count);

void convert_bytes_to_floats_avx2(float *out, const uint8_t *in, size_t count, float divisor);
