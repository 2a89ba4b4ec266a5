/* fields.h: the numbers in image files. The caller has checked that the bytes are there. */
#pragma once

#include <stdint.h>

static inline uint32_t big_16(const uint8_t *at)
{
    return (uint32_t)at[0] << 8 | at[1];
}

static inline uint32_t big_32(const uint8_t *at)
{
    return big_16(at) << 16 | big_16(at + 2);
}

static inline uint32_t little_16(const uint8_t *at)
{
    return (uint32_t)at[1] << 8 | at[0];
}

static inline uint32_t little_32(const uint8_t *at)
{
    return little_16(at + 2) << 16 | little_16(at);
}
