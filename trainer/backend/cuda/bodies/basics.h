/* basics.h: what the headers in this folder share. They say what each of our kernels does for one
 * element, as C and as CUDA.
 *
 * Kernel NAME is NAME_element(args, i) for every i below args->elements, in any order or all at
 * once. No element reads what another writes, and none uses atomics, so results are repeatable.
 * Every pointer is to device memory, and no tensor has more than INT32_MAX values. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "trainer/model/portable.h"

/* For a loop that would otherwise wait for each of its loads in turn. */
#ifdef __CUDA_ARCH__
#define OVERLAP_LOADS _Pragma("unroll 16")
#else
#define OVERLAP_LOADS
#endif

/* All that changes from step to step. It is uploaded with the batch, so one graph serves them all:
 * a short batch is padded with blank images, which get no loss and no gradient. */
struct cuda_step {
    uint32_t examples;
    uint32_t labelled; /* `examples`, or 0 */
    float global_count;
    float divisor;
    float rate;
    bool images_are_bytes;
    uint32_t targets_at; /* in floats from the start of the images; 0 if there are labels */
};

/* Where a result goes. Of the layers that read a value, the last stores its gradient, and the
 * others add theirs. So each gives a result for every element. */
struct sink {
    float *values;
    bool adds;
};

PORTABLE void sink_put(struct sink sink, uint32_t i, float value)
{
    sink.values[i] = sink.adds ? sink.values[i] + value : value;
}

PORTABLE uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

/* Unlike fmaxf, this keeps a NaN. */
PORTABLE float rectify(bool relu, float value)
{
    return relu && value < 0 ? 0 : value;
}
