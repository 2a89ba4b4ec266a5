#include "worker/engine/ops/formulas.h"

#include <math.h>
#include <string.h>

/* The least integer over -1 would trap. */
static int64_t quotient(int64_t x, int64_t y)
{
    return y == -1 ? (int64_t) - (uint64_t)x : x / y;
}

static int64_t rest(int64_t x, int64_t y)
{
    return y == -1 ? 0 : x % y;
}

/* Whether a division that leaves this was rounded up. */
static bool overshoots(int64_t left, int64_t y)
{
    return left != 0 && (left < 0) != (y < 0);
}

static double real_modulo(double x, double y)
{
    double left = fmod(x, y);
    return left != 0 && (left < 0) != (y < 0) ? left + y : left;
}

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t product = 1;
    for (; exponent; exponent >>= 1, base *= base)
        product *= exponent & 1 ? base : 1;
    return product;
}

/* A kernel that reads the member `from` as x and y, and sets the member `to`. */
#define KERNEL(name, from, to, value)                                                              \
    static void name(union number *a, const union number *b, size_t count)                         \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            __typeof__(a->from) x = a[i].from, y = b[i].from;                                      \
            (void)y;                                                                               \
            a[i].to = (value);                                                                     \
        }                                                                                          \
    }

// clang-format off
KERNEL(add_reals, real, real, x + y)
KERNEL(add_bits, bits, bits, x + y)
KERNEL(subtract_reals, real, real, x - y)
KERNEL(subtract_bits, bits, bits, x - y)
KERNEL(multiply_reals, real, real, x * y)
KERNEL(multiply_bits, bits, bits, x * y)
KERNEL(divide_reals, real, real, x / y)
KERNEL(divide_wholes, whole, whole, quotient(x, y))
KERNEL(divide_bits, bits, bits, x / y)
KERNEL(divide_down, whole, whole, quotient(x, y) - overshoots(rest(x, y), y))
KERNEL(modulo_reals, real, real, real_modulo(x, y))
KERNEL(modulo_wholes, whole, whole, rest(x, y) + (overshoots(rest(x, y), y) ? y : 0))
KERNEL(modulo_bits, bits, bits, x % y)
KERNEL(power_reals, real, real, pow(x, y))
KERNEL(power_bits, bits, bits, power(x, y))
KERNEL(most_reals, real, real, x < y || isnan(y) ? y : x)
KERNEL(most_wholes, whole, whole, x < y ? y : x)
KERNEL(most_bits, bits, bits, x < y ? y : x)
KERNEL(least_reals, real, real, y < x || isnan(y) ? y : x)
KERNEL(least_wholes, whole, whole, y < x ? y : x)
KERNEL(least_bits, bits, bits, y < x ? y : x)

KERNEL(equal_reals, real, bits, x == y)
KERNEL(equal_bits, bits, bits, x == y)
KERNEL(unequal_reals, real, bits, x != y)
KERNEL(unequal_bits, bits, bits, x != y)
KERNEL(less_reals, real, bits, x < y)
KERNEL(less_wholes, whole, bits, x < y)
KERNEL(less_bits, bits, bits, x < y)
KERNEL(more_reals, real, bits, x > y)
KERNEL(more_wholes, whole, bits, x > y)
KERNEL(more_bits, bits, bits, x > y)
KERNEL(at_most_reals, real, bits, x <= y)
KERNEL(at_most_wholes, whole, bits, x <= y)
KERNEL(at_most_bits, bits, bits, x <= y)
KERNEL(at_least_reals, real, bits, x >= y)
KERNEL(at_least_wholes, whole, bits, x >= y)
KERNEL(at_least_bits, bits, bits, x >= y)

KERNEL(negate_reals, real, real, -x)
KERNEL(negate_bits, bits, bits, -x)
KERNEL(negate_bools, bits, bits, !x)
KERNEL(absolute_reals, real, real, fabs(x))
KERNEL(absolute_wholes, bits, bits, x >> 63 ? -x : x)
KERNEL(square_reals, real, real, x * x)
KERNEL(square_bits, bits, bits, x * x)
KERNEL(root_reals, real, real, sqrt(x))
KERNEL(inverse_root_reals, real, real, 1 / sqrt(x))
KERNEL(exp_reals, real, real, exp(x))
KERNEL(log_reals, real, real, log(x))
KERNEL(floor_reals, real, real, floor(x))
KERNEL(ceil_reals, real, real, ceil(x))
KERNEL(sine_reals, real, real, sin(x))
KERNEL(cosine_reals, real, real, cos(x))
KERNEL(round_reals, real, real, rint(x))
KERNEL(keep_bits, bits, bits, x)

static const struct formula formulas[] = {
    {"Abs", {absolute_reals, absolute_wholes, keep_bits}, 0, 0},
    {"Add", {add_reals, add_bits, add_bits}, FORMULA_JOINS_STRINGS, '+'},
    {"AddV2", {add_reals, add_bits, add_bits}, 0, '+'},
    {"Ceil", {ceil_reals}, 0, 0},
    {"Cos", {cosine_reals}, 0, 0},
    {"Div", {divide_reals, divide_wholes, divide_bits}, FORMULA_DIVIDES, '/'},
    {"Equal", {equal_reals, equal_bits, equal_bits}, FORMULA_COMPARES | FORMULA_ON_ANY_TYPE, 0},
    {"Exp", {exp_reals}, 0, 0},
    {"Floor", {floor_reals}, 0, 0},
    {"FloorDiv", {divide_reals, divide_down, divide_bits}, FORMULA_DIVIDES | FORMULA_FLOORS, 0},
    {"FloorMod", {modulo_reals, modulo_wholes, modulo_bits}, FORMULA_DIVIDES, 0},
    {"Greater", {more_reals, more_wholes, more_bits}, FORMULA_COMPARES, 0},
    {"GreaterEqual", {at_least_reals, at_least_wholes, at_least_bits}, FORMULA_COMPARES, 0},
    {"Less", {less_reals, less_wholes, less_bits}, FORMULA_COMPARES, 0},
    {"LessEqual", {at_most_reals, at_most_wholes, at_most_bits}, FORMULA_COMPARES, 0},
    {"Log", {log_reals}, 0, 0},
    {"LogicalAnd", {NULL, least_bits}, FORMULA_ON_BOOLS, 0},
    {"LogicalNot", {NULL, negate_bools}, FORMULA_ON_BOOLS, 0},
    {"LogicalOr", {NULL, most_bits}, FORMULA_ON_BOOLS, 0},
    {"Maximum", {most_reals, most_wholes, most_bits}, 0, '>'},
    {"Minimum", {least_reals, least_wholes, least_bits}, 0, '<'},
    {"Mul", {multiply_reals, multiply_bits, multiply_bits}, 0, '*'},
    {"Neg", {negate_reals, negate_bits, negate_bits}, 0, 0},
    {"NotEqual", {unequal_reals, unequal_bits, unequal_bits},
     FORMULA_COMPARES | FORMULA_ON_ANY_TYPE, 0},
    {"Pow", {power_reals, power_bits, power_bits}, FORMULA_RAISES, 0},
    {"RealDiv", {divide_reals}, 0, '/'},
    {"Round", {round_reals}, 0, 0},
    {"Rsqrt", {inverse_root_reals}, 0, 0},
    {"Sin", {sine_reals}, 0, 0},
    {"Sqrt", {root_reals}, 0, 0},
    {"Square", {square_reals, square_bits, square_bits}, 0, 0},
    {"Sub", {subtract_reals, subtract_bits, subtract_bits}, 0, '-'},
};
// clang-format on

const struct formula *formula_find(const char *op)
{
    size_t i = 0;
    while (strcmp(formulas[i].op, op) != 0) {
        i++;
        ASSERT(i < COUNT_OF(formulas));
    }
    return &formulas[i];
}

formula_kernel *formula_kernel_for(const struct formula *formula, enum dtype type)
{
    enum number_kind kind = number_kind_of(type);
    bool on_bools = formula->traits & FORMULA_ON_BOOLS;
    bool takes = formula->traits & FORMULA_ON_ANY_TYPE || on_bools == (type == DTYPE_BOOL);
    return takes && kind != NUMBER_NONE ? formula->kernels[kind] : NULL;
}
