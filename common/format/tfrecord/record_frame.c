#include "common/format/tfrecord/record_frame.h"

#include <isa-l/crc.h>
#include <string.h>

#include "common/base/minmax.h"

#define CRC_MASK_DELTA 0xa282ead8U

enum {
    CRC_PIECE_BYTES = 1 << 30 /* ISA-L takes an int */
};

#ifdef __x86_64__
/* A record's length takes one instruction, and a tenth of the time that ISA-L needs to set out. */
__attribute__((target("sse4.2"))) static uint32_t crc_of_word(const void *data)
{
    uint64_t word;
    memcpy(&word, data, sizeof word);
    return (uint32_t)__builtin_ia32_crc32di(UINT32_MAX, word);
}
#endif

static uint32_t crc_of(const void *data, size_t size)
{
#ifdef __x86_64__
    if (size == sizeof(uint64_t) && __builtin_cpu_supports("sse4.2"))
        return crc_of_word(data);
#endif
    uint32_t crc = UINT32_MAX;
    for (size_t at = 0; at < size; at += CRC_PIECE_BYTES)
        crc = crc32_iscsi((uint8_t *)data + at, (int)min_u64(size - at, CRC_PIECE_BYTES), crc);
    return crc;
}

uint32_t record_frame_crc(const void *data, size_t size)
{
    uint32_t crc = ~crc_of(data, size);
    return (crc >> 15 | crc << 17) + CRC_MASK_DELTA;
}

bool record_frame_checks(const uint8_t *data, size_t size)
{
    uint32_t stored;
    memcpy(&stored, data + size, sizeof stored);
    return stored == record_frame_crc(data, size);
}

static void append_with_crc(struct bytes *out, const void *data, size_t size)
{
    uint32_t crc = record_frame_crc(data, size);
    bytes_append(out, data, size);
    bytes_append(out, &crc, sizeof crc);
}

void record_frame_append(struct bytes *out, struct span payload)
{
    uint64_t length = payload.size;
    append_with_crc(out, &length, sizeof length);
    append_with_crc(out, payload.data, payload.size);
}
