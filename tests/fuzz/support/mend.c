#include "tests/fuzz/support/mend.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

#include "common/format/tfrecord/record_frame.h"

enum {
    TRAILER_BYTES = 5,
    FOOTER_BYTES = 48,
};

void mend_append_xxh64(struct bytes *content)
{
    uint64_t checksum = htole64(XXH64(content->data, content->size, 0));
    bytes_append(content, &checksum, sizeof checksum);
}

/* Takes a handle off the front. Returns the block, which is empty if there is no such block. */
static struct span mend_block(struct bytes *file, struct span *handles)
{
    uint64_t offset, size;
    if (!span_take_varint(handles, &offset) || !span_take_varint(handles, &size) ||
        offset > file->size || size > file->size || offset + size + TRAILER_BYTES > file->size)
        return (struct span){0};
    uint32_t crc = record_frame_crc(file->data + offset, size + 1);
    memcpy(file->data + offset + size + 1, &crc, sizeof crc);
    return (struct span){file->data + offset, size};
}

void mend_table(struct bytes *file)
{
    if (file->size < FOOTER_BYTES)
        return;
    struct span handles = {file->data + file->size - FOOTER_BYTES, FOOTER_BYTES};
    mend_block(file, &handles);
    struct span index = mend_block(file, &handles);
    for (uint64_t shared, key, value;
         span_take_varint(&index, &shared) && span_take_varint(&index, &key) &&
         span_take_varint(&index, &value) && key <= index.size && value <= index.size - key;
         index = (struct span){index.data + key + value, index.size - key - value})
        mend_block(file, &(struct span){index.data + key, value});
}
