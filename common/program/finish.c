/* The steps that the client runs: the arithmetic at the end of a transform. It is float32
 * throughout, a step at a time, so it gives what the same expressions give in NumPy or TensorFlow.
 */
#include "common/program/parsed.h"

#include <string.h>

#include "common/base/alloc.h"

const struct schema client_schemas[] = {
    {{"scale"},
     SHAPE_FLOAT,
     {ANY("divisor", FORM_NUMBER, "255"), ANY("offset", FORM_NUMBER, "0")},
     "Gives `x / divisor + offset`, in float32"},
    {{"normalize"},
     SHAPE_FLOAT,
     {ANY("mean", FORM_LIST, NULL), ANY("std", FORM_LIST, NULL)},
     "Gives `(x - mean) / std`, in float32. Each is one number, or one for each channel"},
    {{"to_float"}, SHAPE_FLOAT, .doc = "Gives the same values in float32"},
    {.names = {NULL}},
};

/* (x - mean) / divisor + offset, by channel. */
struct finish_pass {
    float mean[SYNTAX_LIST_MAX], divisor[SYNTAX_LIST_MAX], offset;
};

static float of_channel(const struct attribute *given, uint32_t channel)
{
    return (float)(given->numbers ? given->numbers[given->n_numbers == 1 ? 0 : channel]
                                  : given->number);
}

enum status finish_add(struct transform *transform, const struct node *node, struct error *err)
{
    transform->output.dtype = DTYPE_FLOAT32;
    if (node->count == 0)
        return STATUS_OK;
    bool scales = attribute_is_set(node, "divisor");
    const struct attribute *mean = attribute(node, "mean"),
                           *divisor = attribute(node, scales ? "divisor" : "std");
    uint32_t channels = transform->channels;
    if ((mean->n_numbers > 1 && mean->n_numbers != channels) ||
        (divisor->n_numbers > 1 && divisor->n_numbers != channels))
        return error_set(err, STATUS_INVALID,
                         "mean and std must each be one number, or one for each of the %u channels",
                         channels);
    transform->passes =
        alloc_resize(transform->passes, ++transform->pass_count, sizeof *transform->passes);
    struct finish_pass *pass = &transform->passes[transform->pass_count - 1];
    /* Adding -0 changes no value, while adding 0 changes -0. */
    pass->offset = scales ? (float)attribute(node, "offset")->number : -0.0F;
    for (uint32_t channel = 0; channel < channels; channel++) {
        pass->mean[channel] = of_channel(mean, channel);
        pass->divisor[channel] = of_channel(divisor, channel);
        if (pass->divisor[channel] == 0)
            return error_set(err, STATUS_INVALID, "%s must not be 0", divisor->name);
    }
    return STATUS_OK;
}

static float finish_value(const struct transform *transform, float value, uint32_t channel)
{
    for (size_t at = 0; at < transform->pass_count; at++) {
        const struct finish_pass *pass = &transform->passes[at];
        value = (value - pass->mean[channel]) / pass->divisor[channel] + pass->offset;
    }
    return value;
}

void finish_prepare(struct transform *transform)
{
    if (transform->pass_count == 0 || transform->output.sent_dtype != DTYPE_UINT8)
        return;
    transform->finish_tables = alloc_zeroed(transform->channels, sizeof *transform->finish_tables);
    for (uint32_t channel = 0; channel < transform->channels; channel++)
        for (int value = 0; value < FINISH_TABLE_ENTRIES; value++)
            transform->finish_tables[channel][value] =
                finish_value(transform, (float)value, channel);
}

bool transform_has_finish(const struct transform *transform)
{
    return transform->pass_count > 0;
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
    ASSERT(transform->pass_count > 0);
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
