#include "trainer/checkpoint/table.h"

#include <endian.h>
#include <string.h>

#include "common/format/tfrecord/record_frame.h"

enum {
    TRAILER_BYTES = 5, /* the kind of compression, and a CRC of the block with that byte */
    HANDLES_BYTES = 40,
    FOOTER_BYTES = 48,
};

static const uint8_t magic[] = {0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb};

static void append_u32(struct bytes *out, size_t value)
{
    uint32_t little = htole32((uint32_t)value);
    bytes_append(out, &little, sizeof little);
}

/* Adds the block to `file`, and its offset and size to `handle`. Keys share no prefixes, so every
 * entry is a restart point. */
static void append_block(struct bytes *file, const struct table_entry *entries, size_t count,
                         struct bytes *handle)
{
    size_t start = file->size;
    struct bytes restarts = {0};
    append_u32(&restarts, 0);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            append_u32(&restarts, file->size - start);
        bytes_append_varint(file, 0);
        bytes_append_varint(file, entries[i].key.size);
        bytes_append_varint(file, entries[i].value.size);
        bytes_append(file, entries[i].key.data, entries[i].key.size);
        bytes_append(file, entries[i].value.data, entries[i].value.size);
    }
    bytes_append(file, restarts.data, restarts.size);
    append_u32(file, restarts.size / sizeof(uint32_t));
    bytes_free(&restarts);

    bytes_append_varint(handle, start);
    bytes_append_varint(handle, file->size - start);
    *bytes_extend(file, 1) = 0;
    append_u32(file, record_frame_crc(file->data + start, file->size - start));
}

struct bytes table_encode(const struct table_entry *entries, size_t count)
{
    struct bytes file = {0}, data_handle = {0}, handles = {0};
    append_block(&file, entries, count, &data_handle);
    append_block(&file, NULL, 0, &handles);
    struct table_entry last = {entries[count - 1].key, bytes_span(&data_handle)};
    append_block(&file, &last, 1, &handles);

    uint8_t *footer = memset(bytes_extend(&file, FOOTER_BYTES), 0, FOOTER_BYTES);
    memcpy(footer, handles.data, handles.size);
    memcpy(footer + HANDLES_BYTES, magic, sizeof magic);
    bytes_free(&handles);
    bytes_free(&data_handle);
    return file;
}

static enum status malformed(struct error *err)
{
    return error_set(err, STATUS_BAD_DATA, "its table is malformed");
}

/* Takes a handle off the front of `handles`, and finds that block's entries. */
static enum status find_block(struct span file, struct span *handles, struct span *entries,
                              struct error *err)
{
    uint64_t offset, size;
    uint32_t restarts;
    if (!span_take_varint(handles, &offset) || !span_take_varint(handles, &size) ||
        offset > file.size || size > file.size - offset ||
        file.size - offset - size < TRAILER_BYTES || size < sizeof restarts)
        return malformed(err);
    const uint8_t *block = file.data + offset;
    if (!record_frame_checks(block, size + 1))
        return error_set(err, STATUS_BAD_DATA, "the block at byte %zu has a wrong checksum",
                         (size_t)offset);
    memcpy(&restarts, block + size - sizeof restarts, sizeof restarts);
    uint64_t tail = ((uint64_t)le32toh(restarts) + 1) * sizeof restarts;
    if (block[size] != 0 || tail > size)
        return malformed(err);
    *entries = (struct span){block, size - tail};
    return STATUS_OK;
}

/* `key` holds the key before, and becomes this entry's. */
static bool take_entry(struct span *entries, struct bytes *key, struct span *value)
{
    uint64_t shared, own, size;
    if (!span_take_varint(entries, &shared) || !span_take_varint(entries, &own) ||
        !span_take_varint(entries, &size) || shared > key->size || own > entries->size ||
        size > entries->size - own)
        return false;
    key->size = shared;
    bytes_append(key, entries->data, own);
    *value = (struct span){entries->data + own, size};
    *entries = (struct span){value->data + size, entries->size - own - size};
    return true;
}

struct walk {
    struct span file;
    table_visit_fn *visit;
    void *context;
    const uint8_t *reached; /* blocks must ascend, or a small file could name one without end */
};

static enum status walk_block(struct walk *walk, struct span *handles, struct error *err)
{
    struct span entries = {0}, value;
    struct bytes key = {0};
    enum status st = find_block(walk->file, handles, &entries, err);
    if (st != STATUS_OK)
        return st;
    if (entries.data < walk->reached)
        return malformed(err);
    walk->reached = entries.data + entries.size;
    while (st == STATUS_OK && entries.size > 0)
        st = take_entry(&entries, &key, &value)
                 ? walk->visit(walk->context, (struct table_entry){bytes_span(&key), value}, err)
                 : malformed(err);
    bytes_free(&key);
    return st;
}

static enum status visit_data_block(void *context, struct table_entry entry, struct error *err)
{
    return walk_block(context, &entry.value, err);
}

enum status table_walk(struct span file, table_visit_fn *visit, void *context, struct error *err)
{
    if (file.size < FOOTER_BYTES ||
        memcmp(file.data + file.size - sizeof magic, magic, sizeof magic) != 0)
        return error_set(err, STATUS_BAD_DATA, "it is cut short, or is not a checkpoint's index");
    struct span handles = {file.data + file.size - FOOTER_BYTES, HANDLES_BYTES}, unused;
    if (find_block(file, &handles, &unused, err) != STATUS_OK)
        return error_status(err);
    struct walk data = {file, visit, context, file.data};
    struct walk index = {file, visit_data_block, &data, file.data};
    return walk_block(&index, &handles, err);
}
