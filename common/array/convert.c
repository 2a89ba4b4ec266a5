#include "common/array/convert.h"

#include <string.h>

#include "common/base/cpu.h"
#include "common/base/error.h"
#include "common/base/minmax.h"

enum {
    CHUNK = 256,
    BYTE_VALUES = 256
};

static void bytes_to_floats(float *out, const uint8_t *in, size_t count, float divisor)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (float)in[i] / divisor;
}

#ifdef __x86_64__
static bool avx2_is_exact(float divisor)
{
    uint8_t every[BYTE_VALUES];
    float fast[BYTE_VALUES];
    for (int i = 0; i < BYTE_VALUES; i++)
        every[i] = (uint8_t)i;
    convert_bytes_to_floats_avx2(fast, every, BYTE_VALUES, divisor);
    for (int i = 0; i < BYTE_VALUES; i++)
        if (fast[i] != (float)i / divisor)
            return false;
    return divisor > 0; /* or else 0 would come out with the wrong sign */
}
#endif

struct converter converter_make(enum dtype to, double divisor)
{
    struct converter converter = {to, divisor, bytes_to_floats};
#ifdef __x86_64__
    if (to == DTYPE_FLOAT32 && cpu_level() >= CPU_AVX2 && avx2_is_exact((float)divisor))
        converter.bytes_to_floats = convert_bytes_to_floats_avx2;
#endif
    return converter;
}

struct converter converter_make_plain(enum dtype to)
{
    return (struct converter){to, 1, bytes_to_floats};
}

#define LOAD_EACH(from_type, to_type)                                                              \
    for (size_t i = 0; i < count; i++) {                                                           \
        from_type value;                                                                           \
        memcpy(&value, in + i * sizeof value, sizeof value);                                       \
        out[i] = (to_type)value;                                                                   \
    }                                                                                              \
    break

static void load_integers(int64_t *out, const uint8_t *in, enum dtype from, size_t count)
{
    switch (from) {
    case DTYPE_UINT8:
        LOAD_EACH(uint8_t, int64_t);
    case DTYPE_INT8:
        LOAD_EACH(int8_t, int64_t);
    case DTYPE_UINT16:
        LOAD_EACH(uint16_t, int64_t);
    case DTYPE_INT16:
        LOAD_EACH(int16_t, int64_t);
    case DTYPE_INT32:
        LOAD_EACH(int32_t, int64_t);
    default:
        LOAD_EACH(int64_t, int64_t);
    }
}

static void load_reals(double *out, const uint8_t *in, enum dtype from, size_t count)
{
    switch (from) {
    case DTYPE_FLOAT32:
        LOAD_EACH(float, double);
    default:
        LOAD_EACH(double, double);
    }
}

#define STORE_EACH(type)                                                                           \
    for (size_t i = 0; i < count; i++) {                                                           \
        type value = (type)in[i];                                                                  \
        fits &= value == in[i];                                                                    \
        memcpy(out + i * sizeof value, &value, sizeof value);                                      \
    }                                                                                              \
    break

static bool store_integers(const struct converter *converter, uint8_t *out, const int64_t *in,
                           size_t count)
{
    bool fits = true;
    switch (converter->to) {
    case DTYPE_UINT8:
        STORE_EACH(uint8_t);
    case DTYPE_INT8:
        STORE_EACH(int8_t);
    case DTYPE_UINT16:
        STORE_EACH(uint16_t);
    case DTYPE_INT16:
        STORE_EACH(int16_t);
    case DTYPE_INT32:
        STORE_EACH(int32_t);
    case DTYPE_INT64:
        STORE_EACH(int64_t);
    case DTYPE_FLOAT32:
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = (float)in[i] / (float)converter->divisor;
        break;
    case DTYPE_FLOAT64:
        for (size_t i = 0; i < count; i++)
            ((double *)out)[i] = (double)in[i] / converter->divisor;
        break;
    default:
        ASSERT(dtype_is_plain(converter->to));
    }
    return fits;
}

static bool store_reals(const struct converter *converter, uint8_t *out, const double *in,
                        size_t count)
{
    if (converter->to == DTYPE_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = (float)in[i] / (float)converter->divisor;
        return true;
    }
    if (converter->to == DTYPE_FLOAT64) {
        for (size_t i = 0; i < count; i++)
            ((double *)out)[i] = in[i] / converter->divisor;
        return true;
    }
    int64_t whole[CHUNK];
    for (size_t i = 0; i < count; i++) {
        if (!(in[i] >= -0x1p63 && in[i] < 0x1p63) || (double)(int64_t)in[i] != in[i])
            return false;
        whole[i] = (int64_t)in[i];
    }
    return store_integers(converter, out, whole, count);
}

static bool convert_chunk(const struct converter *converter, uint8_t *out, const uint8_t *in,
                          enum dtype from, size_t count)
{
    if (dtype_is_real(from)) {
        double reals[CHUNK];
        load_reals(reals, in, from, count);
        return store_reals(converter, out, reals, count);
    }
    int64_t integers[CHUNK];
    load_integers(integers, in, from, count);
    return store_integers(converter, out, integers, count);
}

bool converter_run(const struct converter *converter, void *out, const void *in, enum dtype from,
                   size_t count)
{
    if (from == DTYPE_UINT8 && converter->to == DTYPE_FLOAT32) {
        converter->bytes_to_floats(out, in, count, (float)converter->divisor);
        return true;
    }
    size_t from_size = dtype_size(from), to_size = dtype_size(converter->to);
    if (from == converter->to && (!dtype_is_real(from) || converter->divisor == 1)) {
        memcpy(out, in, count * from_size);
        return true;
    }
    for (size_t at = 0; at < count; at += CHUNK)
        if (!convert_chunk(converter, (uint8_t *)out + at * to_size,
                           (const uint8_t *)in + at * from_size, from, min_u64(CHUNK, count - at)))
            return false;
    return true;
}
