/* strided.h: the one loop under every crop, flip, pad, fill and transposition. */
#pragma once

#include <stdint.h>

/* Copies `count` items of `size` bytes. Steps are in bytes, and may be 0 or negative. */
void strided_copy(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                  int64_t count, int64_t size);
