#include "common/format/stored_type.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    enum dtype dtype;
} types[STORED_STRING + 1][sizeof(uint64_t) + 1] = {
    [STORED_UNSIGNED] = {[1] = {"uint8", DTYPE_UINT8},
                         [2] = {"uint16", DTYPE_UINT16},
                         [4] = {"uint32", DTYPE_INT64},
                         [8] = {"uint64", DTYPE_INT64}},
    [STORED_SIGNED] = {[1] = {"int8", DTYPE_INT8},
                       [2] = {"int16", DTYPE_INT16},
                       [4] = {"int32", DTYPE_INT32},
                       [8] = {"int64", DTYPE_INT64}},
    [STORED_FLOAT] = {[2] = {"float16", DTYPE_FLOAT32},
                      [4] = {"float32", DTYPE_FLOAT32},
                      [8] = {"float64", DTYPE_FLOAT64}},
    [STORED_STRING] = {[1] = {"string", DTYPE_UINT8}},
};

bool stored_type_is_valid(struct stored_type type)
{
    return type.kind <= STORED_STRING && type.size <= sizeof(uint64_t) && stored_type_name(type);
}

const char *stored_type_name(struct stored_type type)
{
    return types[type.kind][type.size].name;
}

enum dtype stored_type_dtype(struct stored_type type)
{
    return types[type.kind][type.size].dtype;
}

static bool is_uint64(struct stored_type type)
{
    return type.kind == STORED_UNSIGNED && type.size == sizeof(uint64_t);
}

bool stored_type_is(struct stored_type type, enum dtype dtype)
{
    return dtype == stored_type_dtype(type) && dtype_size(dtype) == type.size && !is_uint64(type) &&
           (!type.is_big_endian || type.size == 1);
}

static float half_to_float(uint16_t half)
{
    /* Shifted into place, the bits are the value over 2^112, subnormal ones too. */
    uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    if ((half & 0x7c00) == 0x7c00)
        value = half & 0x3ff ? NAN : INFINITY;
    return value * (half & 0x8000 ? -0x1p112F : 0x1p112F);
}

/* Inlined for each pair of sizes, so that the copies become moves. */
static inline uint64_t load(const uint8_t *in, size_t size, bool is_big_endian)
{
    uint64_t bits = 0;
    memcpy(&bits, in, size);
    return is_big_endian ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

static inline void copy_bits(const uint8_t *in, size_t in_size, bool is_big_endian, size_t count,
                             uint8_t *out, size_t out_size)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = load(in + i * in_size, in_size, is_big_endian);
        memcpy(out + i * out_size, &bits, out_size);
    }
}

static void convert_halves(const uint8_t *in, bool is_big_endian, size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++) {
        float value = half_to_float((uint16_t)load(in + 2 * i, 2, is_big_endian));
        memcpy(out + i * sizeof value, &value, sizeof value);
    }
}

static bool convert_uint64(const uint8_t *in, bool is_big_endian, size_t count, enum dtype dtype,
                           uint8_t *out)
{
    bool fits = true;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = load(in + i * sizeof bits, sizeof bits, is_big_endian);
        double real = (double)bits;
        if (dtype == DTYPE_FLOAT64)
            memcpy(&bits, &real, sizeof bits);
        else
            fits &= bits <= INT64_MAX;
        memcpy(out + i * sizeof bits, &bits, sizeof bits);
    }
    return fits;
}

bool stored_type_convert(struct stored_type type, const uint8_t *in, size_t count, enum dtype dtype,
                         uint8_t *out)
{
    if (is_uint64(type))
        return convert_uint64(in, type.is_big_endian, count, dtype, out);
    if (type.kind == STORED_FLOAT && type.size == 2)
        convert_halves(in, type.is_big_endian, count, out);
    else if (type.size == 1)
        memcpy(out, in, count);
    else if (type.size == 2)
        copy_bits(in, 2, type.is_big_endian, count, out, 2);
    else if (type.size == 8)
        copy_bits(in, 8, type.is_big_endian, count, out, 8);
    else if (type.kind == STORED_UNSIGNED)
        copy_bits(in, 4, type.is_big_endian, count, out, 8);
    else
        copy_bits(in, 4, type.is_big_endian, count, out, 4);
    return true;
}

bool stored_take_sized(struct span *from, struct span *piece)
{
    uint64_t size;
    if (from->size < sizeof size)
        return false;
    memcpy(&size, from->data, sizeof size);
    if (size > from->size - sizeof size)
        return false;
    *piece = (struct span){from->data + sizeof size, size};
    *from = (struct span){piece->data + size, from->size - sizeof size - size};
    return true;
}
