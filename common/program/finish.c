/* The arithmetic at the end of a transform. It is float32 throughout, a step at a time, so it
 * gives what the same expressions give in NumPy or TensorFlow. */
#include "common/program/parsed.h"

#include <string.h>

#include "common/base/alloc.h"

static float of_channel(const struct numbers *numbers, uint32_t channel)
{
    return (float)numbers->items[numbers->count == 1 ? 0 : channel];
}

static float finish_value(const struct transform *transform, float value, uint32_t channel)
{
    for (size_t at = transform->first_finish; at < transform->step_count; at++) {
        const struct step *step = &transform->steps[at];
        if (step->kind == STEP_SCALE)
            value = value / (float)step->divisor + (float)step->offset;
        else if (step->kind == STEP_NORMALIZE)
            value = (value - of_channel(&step->mean, channel)) / of_channel(&step->std, channel);
    }
    return value;
}

void finish_prepare(struct transform *transform)
{
    if (!transform->has_finish || transform->output.sent_dtype != DTYPE_UINT8)
        return;
    transform->finish_tables = alloc_zeroed(transform->channels, sizeof *transform->finish_tables);
    for (uint32_t channel = 0; channel < transform->channels; channel++)
        for (int value = 0; value < FINISH_TABLE_ENTRIES; value++)
            transform->finish_tables[channel][value] =
                finish_value(transform, (float)value, channel);
}

bool transform_has_finish(const struct transform *transform)
{
    return transform->has_finish;
}

static void look_up_planes(const struct transform *transform, float *restrict out,
                           const uint8_t *restrict in, size_t pixels)
{
    for (uint32_t channel = 0; channel < transform->channels; channel++) {
        const float *table = transform->finish_tables[channel];
#pragma GCC unroll 8
        for (size_t i = 0; i < pixels; i++)
            *out++ = table[*in++];
    }
}

/* Inlined, so that a constant number of channels unrolls. */
static inline void look_up_pixels(const struct transform *transform, float *restrict out,
                                  const uint8_t *restrict in, size_t pixels, uint32_t channels)
{
    float(*tables)[FINISH_TABLE_ENTRIES] = transform->finish_tables;
    for (size_t i = 0; i < pixels; i++)
#pragma GCC unroll 4
        for (uint32_t channel = 0; channel < channels; channel++)
            *out++ = tables[channel][*in++];
}

static float value_at(const void *row, enum dtype dtype, size_t index)
{
    uint16_t whole;
    float real;
    if (dtype == DTYPE_UINT16) {
        memcpy(&whole, (const uint8_t *)row + index * sizeof whole, sizeof whole);
        return whole;
    }
    memcpy(&real, (const uint8_t *)row + index * sizeof real, sizeof real);
    return real;
}

void transform_finish(const struct transform *transform, float *out, const void *row)
{
    ASSERT(transform->has_finish);
    uint32_t channels = transform->channels;
    size_t pixels = (size_t)transform->height * transform->width;
    if (!transform->finish_tables)
        for (size_t i = 0; i < pixels * channels; i++)
            out[i] = finish_value(transform, value_at(row, transform->output.sent_dtype, i),
                                  transform->channels_first ? i / pixels : i % channels);
    else if (transform->channels_first || channels == 1)
        look_up_planes(transform, out, row, pixels);
    else if (channels == 3)
        look_up_pixels(transform, out, row, pixels, 3);
    else
        look_up_pixels(transform, out, row, pixels, channels);
}
