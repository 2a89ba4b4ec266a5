/* formulas.h: what each elementwise op computes. Integers wrap around, as in TensorFlow. */
#pragma once

#include "worker/engine/ops/numbers.h"

/* Puts the results in `a`. Those of one operand ignore `b`. */
typedef void formula_kernel(union number *a, const union number *b, size_t count);

enum formula_trait {
    FORMULA_ON_BOOLS = 1, /* and on nothing else */
    FORMULA_COMPARES = 2,
    FORMULA_ON_ANY_TYPE = 4,
    FORMULA_DIVIDES = 8, /* by an integer that must not be 0 */
    FORMULA_RAISES = 16, /* to an integer that must not be negative */
    FORMULA_FLOORS = 32, /* a real, once that is rounded to its type */
    FORMULA_JOINS_STRINGS = 64,
};

struct formula {
    const char *op;
    formula_kernel *kernels[NUMBER_NONE]; /* by kind; NULL for one that it does not take */
    unsigned traits;
    char symbol; /* for formula_floats_avx2, or 0 */
};

/* There must be one. */
const struct formula *formula_find(const char *op);
/* NULL if it does not take that type. */
formula_kernel *formula_kernel_for(const struct formula *formula, enum dtype type);

/* `symbol` is one of + - * /, or < > for the lesser and the greater. An operand that `repeats` has
 * one value. `out` may be an operand. */
void formula_floats_avx2(char symbol, float *out, const float *a, bool a_repeats, const float *b,
                         bool b_repeats, size_t count);
/* Casts as many as make whole vectors, and returns how many. */
size_t formula_floats_to_bytes_avx2(uint8_t *out, const float *in, size_t count);
