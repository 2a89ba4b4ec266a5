#include "worker/engine/image/pixels/kernels.h"

#include <string.h>

#include "common/base/cpu.h"
#include "worker/engine/image/pixels/values.h"

enum {
    HALF_WEIGHT = 1 << (WEIGHT_BITS - 1)
};

static void bytes_to_floats(float *out, const uint8_t *in, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = in[i];
}

static void floats_to_bytes(uint8_t *out, const float *in, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)value_round(in[i], UINT8_MAX);
}

static void reverse_triples(uint8_t *out, const uint8_t *in, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + 3 * i, in + 3 * (count - 1 - i), 3);
}

static void split_triples(uint8_t *out, size_t apart, const uint8_t *in, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        for (size_t channel = 0; channel < 3; channel++, in += size) {
            if (size == 1)
                out[channel * apart + i] = *in;
            else
                memcpy(out + channel * apart + 4 * i, in, 4);
        }
}

static void blend_byte_rows(uint8_t *out, const uint8_t *first, size_t stride,
                            const int16_t *weights, size_t rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int32_t sum = HALF_WEIGHT;
        for (size_t row = 0; row < rows; row++)
            sum += weights[row] * first[row * stride + i];
        out[i] = (uint8_t)(sum >> WEIGHT_BITS);
    }
}

static void blend_byte_columns(uint8_t *out, const uint8_t *row, const struct byte_columns *columns)
{
    size_t channels = columns->channels;
    for (size_t x = 0; x < columns->width; x++)
        for (size_t channel = 0; channel < channels; channel++) {
            const uint8_t *in = row + columns->offsets[x] + channel;
            int32_t sum = HALF_WEIGHT;
            for (size_t pair = 0; pair < columns->pairs; pair++, in += 2 * channels) {
                const int16_t *weights = byte_columns_weights(columns, x, pair);
                sum += weights[0] * in[0] + weights[1] * in[channels];
            }
            *out++ = (uint8_t)(sum >> WEIGHT_BITS);
        }
}

static void blend_float_rows(float *out, const float *top, const float *bottom, float share,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = top[i] + (bottom[i] - top[i]) * share;
}

static void blend_float_columns(float *out, const float *row, const struct float_columns *columns)
{
    size_t channels = columns->channels;
    for (size_t x = 0; x < columns->width; x++)
        blend_float_rows(out + x * channels, row + columns->lefts[x] * channels,
                         row + columns->rights[x] * channels, columns->shares[x], channels);
}

static void widen_byte_columns(float *out, const uint8_t *row, const struct float_columns *columns)
{
    size_t channels = columns->channels;
    for (size_t x = 0; x < columns->width; x++)
        for (size_t i = 0; i < channels; i++) {
            float left = row[columns->lefts[x] * channels + i];
            float right = row[columns->rights[x] * channels + i];
            *out++ = left + (right - left) * columns->shares[x];
        }
}

const struct pixel_kernels pixel_kernels_plain = {
    .bytes_to_floats = bytes_to_floats,
    .floats_to_bytes = floats_to_bytes,
    .reverse_triples = reverse_triples,
    .split_triples = split_triples,
    .blend_byte_rows = blend_byte_rows,
    .blend_byte_columns = blend_byte_columns,
    .blend_float_rows = blend_float_rows,
    .blend_float_columns = blend_float_columns,
    .widen_byte_columns = widen_byte_columns,
};

const struct pixel_kernels *pixel_kernels_pick(void)
{
#ifdef __x86_64__
    if (cpu_level() >= CPU_AVX2)
        return &pixel_kernels_avx2;
#endif
    return &pixel_kernels_plain;
}
