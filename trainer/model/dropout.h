/* dropout.h: which values a dropout layer keeps. That depends on the example's key, the layer and
 * the value's index alone, so every back end and any number of ranks draw the same masks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "trainer/model/portable.h"

struct dropout_stream {
    uint32_t start, salt;
};

PORTABLE struct dropout_stream dropout_stream(uint64_t example_key, uint32_t layer_index)
{
    uint64_t z = example_key + (layer_index + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    z ^= z >> 31;
    struct dropout_stream stream = {(uint32_t)z, (uint32_t)(z >> 32)};
    return stream;
}

/* Draws have 24 bits, so that vector units can compare them as signed numbers. */
PORTABLE uint32_t dropout_threshold(float rate)
{
    return (uint32_t)(rate * 16777216.0F);
}

/* In 32 bits, which vector units multiply quickly. The factors are MurmurHash3's. */
#define DROPOUT_STEP 0x9e3779b9U
#define DROPOUT_FIRST_FACTOR 0x85ebca6bU
#define DROPOUT_SECOND_FACTOR 0xc2b2ae35U

PORTABLE bool dropout_keeps(struct dropout_stream stream, uint32_t threshold, uint32_t index)
{
    uint32_t z = stream.start + index * DROPOUT_STEP;
    z = (z ^ (z >> 16)) * DROPOUT_FIRST_FACTOR;
    z = (z ^ (z >> 13) ^ stream.salt) * DROPOUT_SECOND_FACTOR;
    return z >> 8 >= threshold;
}
