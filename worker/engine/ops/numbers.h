/* numbers.h: values of any numeric type or bool, a chunk at a time, in 64 bits. A double has more
 * than twice the digits of a float32, so a sum, product, quotient or root that is rounded twice on
 * its way back is still the one that the narrower type would have given. */
#pragma once

#include "common/array/tensor.h"

enum {
    NUMBERS_CHUNK = 256
};

union number {
    double real;
    int64_t whole;
    uint64_t bits;
};

/* Which member holds a type's values. */
enum number_kind {
    NUMBER_REAL,
    NUMBER_WHOLE, /* and bool */
    NUMBER_BITS,  /* only uint64 */
    NUMBER_NONE,
};

enum number_kind number_kind_of(enum dtype type);

void numbers_load(union number *out, const struct tensor *tensor, size_t first, size_t count);
/* Reals are rounded to the nearest, and integers wrap around. */
void numbers_store(const struct tensor *tensor, size_t first, const union number *in, size_t count);

/* As it would be after storing and loading. */
double number_round(enum dtype type, double real);
