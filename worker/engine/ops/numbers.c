#include "worker/engine/ops/numbers.h"

#include <math.h>
#include <string.h>

union float_bits {
    float real;
    uint32_t bits;
};

enum number_kind number_kind_of(enum dtype type)
{
    if (type == DTYPE_FLOAT32 || type == DTYPE_FLOAT64 || type == DTYPE_FLOAT16 ||
        type == DTYPE_BFLOAT16)
        return NUMBER_REAL;
    if (type == DTYPE_STRING || dtype_size(type) == 0)
        return NUMBER_NONE;
    return type == DTYPE_UINT64 ? NUMBER_BITS : NUMBER_WHOLE;
}

/* With its bits moved into place, a half is a float that is 2^112 times too small. */
static float from_half(uint32_t half)
{
    union float_bits value = {.bits = (half & 0x7fff) << 13};
    if ((half & 0x7c00) == 0x7c00)
        value.bits |= 0x7f800000;
    else
        value.real *= 0x1p112F;
    value.bits |= (half & 0x8000) << 16;
    return value.real;
}

/* Drops that many low bits, and rounds a tie to even. */
static uint32_t round_off(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static uint16_t to_half(float real)
{
    union float_bits size = {fabsf(real)};
    uint32_t half = isnan(real)             ? 0x7e00
                    : size.real >= 0x1p16F  ? 0x7c00
                    : size.real >= 0x1p-14F ? round_off(size.bits - (112 << 23), 13)
                                            : (uint32_t)lrintf(size.real * 0x1p24F);
    return (uint16_t)(half | (signbit(real) ? 0x8000 : 0));
}

static float from_bfloat(uint32_t bfloat)
{
    return (union float_bits){.bits = bfloat << 16}.real;
}

static uint16_t to_bfloat(float real)
{
    return (uint16_t)(isnan(real) ? 0x7fc0 : round_off((union float_bits){real}.bits, 16));
}

#define LOAD_EACH(type, member, convert)                                                           \
    for (size_t i = 0; i < count; i++)                                                             \
        out[i].member = convert(((const type *)tensor->data)[first + i]);                          \
    break

void numbers_load(union number *out, const struct tensor *tensor, size_t first, size_t count)
{
    switch (tensor->stored) {
    case DTYPE_FLOAT16:
        LOAD_EACH(uint16_t, real, from_half);
    case DTYPE_BFLOAT16:
        LOAD_EACH(uint16_t, real, from_bfloat);
    case DTYPE_FLOAT32:
        LOAD_EACH(float, real, (double));
    case DTYPE_BOOL:
    case DTYPE_UINT8:
        LOAD_EACH(uint8_t, whole, (int64_t));
    case DTYPE_INT8:
        LOAD_EACH(int8_t, whole, (int64_t));
    case DTYPE_UINT16:
        LOAD_EACH(uint16_t, whole, (int64_t));
    case DTYPE_INT16:
        LOAD_EACH(int16_t, whole, (int64_t));
    case DTYPE_UINT32:
        LOAD_EACH(uint32_t, whole, (int64_t));
    case DTYPE_INT32:
        LOAD_EACH(int32_t, whole, (int64_t));
    default:
        memcpy(out, (const union number *)tensor->data + first, count * sizeof *out);
    }
}

#define STORE_EACH(type, value)                                                                    \
    for (size_t i = 0; i < count; i++)                                                             \
        ((type *)data)[first + i] = (type)(value);                                                 \
    break

void numbers_store(const struct tensor *tensor, size_t first, const union number *in, size_t count)
{
    void *data = tensor->data;
    switch (tensor->stored) {
    case DTYPE_FLOAT16:
        STORE_EACH(uint16_t, to_half((float)in[i].real));
    case DTYPE_BFLOAT16:
        STORE_EACH(uint16_t, to_bfloat((float)in[i].real));
    case DTYPE_FLOAT32:
        STORE_EACH(float, in[i].real);
    case DTYPE_BOOL:
        STORE_EACH(uint8_t, in[i].bits != 0);
    case DTYPE_UINT8:
    case DTYPE_INT8:
        STORE_EACH(uint8_t, in[i].bits);
    case DTYPE_UINT16:
    case DTYPE_INT16:
        STORE_EACH(uint16_t, in[i].bits);
    case DTYPE_UINT32:
    case DTYPE_INT32:
        STORE_EACH(uint32_t, in[i].bits);
    default:
        memcpy((union number *)data + first, in, count * sizeof *in);
    }
}

double number_round(enum dtype type, double real)
{
    return type == DTYPE_FLOAT16    ? from_half(to_half((float)real))
           : type == DTYPE_BFLOAT16 ? from_bfloat(to_bfloat((float)real))
           : type == DTYPE_FLOAT32  ? (float)real
                                    : real;
}
