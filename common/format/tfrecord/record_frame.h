/* record_frame.h: what surrounds each payload in a TFRecord file:
 * u64 length, u32 masked CRC of the length, the payload, u32 masked CRC of the payload. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/bytes.h"

enum {
    RECORD_HEADER_BYTES = 12,
    RECORD_FOOTER_BYTES = 4,
};

/* CRC-32C, masked as in TensorFlow's record files and checkpoints. */
uint32_t record_frame_crc(const void *data, size_t size);

/* Whether the `size` bytes at `data` are followed by their masked CRC. */
bool record_frame_checks(const uint8_t *data, size_t size);

static inline bool record_frame_begins(struct span bytes)
{
    return bytes.size >= RECORD_HEADER_BYTES && record_frame_checks(bytes.data, sizeof(uint64_t));
}

void record_frame_append(struct bytes *out, struct span payload);
