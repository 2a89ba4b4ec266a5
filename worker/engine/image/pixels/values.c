#include "worker/engine/image/pixels/values.h"

#include <string.h>

#include "common/base/alloc.h"

float *values_create(size_t count)
{
    return alloc_aligned(count + KERNEL_SLACK_BYTES / sizeof(float), sizeof(float));
}

void values_load(const struct pixel_kernels *kernels, float *out, const void *in, enum dtype type,
                 size_t count)
{
    if (type == DTYPE_UINT8)
        kernels->bytes_to_floats(out, in, count);
    else if (type == DTYPE_FLOAT32)
        memcpy(out, in, count * sizeof *out);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = ((const uint16_t *)in)[i];
}

void values_store(const struct pixel_kernels *kernels, void *out, enum dtype type, const float *in,
                  size_t count)
{
    if (type == DTYPE_UINT8)
        kernels->floats_to_bytes(out, in, count);
    else if (type == DTYPE_FLOAT32)
        memcpy(out, in, count * sizeof *in);
    else
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = (uint16_t)value_round(in[i], UINT16_MAX);
}
