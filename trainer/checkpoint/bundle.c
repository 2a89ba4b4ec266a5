#include "trainer/checkpoint/bundle.h"

#include <endian.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/format/tfrecord/record_frame.h"
#include "common/format/wire.h"
#include "trainer/checkpoint/table.h"

/* Field numbers in TensorFlow's BundleHeaderProto, BundleEntryProto and what they hold. */
enum {
    HEADER_SHARDS = 1,
    HEADER_VERSION = 3,
    VERSION_PRODUCER = 1,
    ENTRY_DTYPE = 1,
    ENTRY_SHAPE = 2,
    ENTRY_OFFSET = 4,
    ENTRY_SIZE = 5,
    ENTRY_CRC = 6,
};

/* A longer key is none of ours, and is passed over. An index can repeat one for four bytes. */
enum {
    KEY_BYTES_MAX = 255
};

static void add_tensor(struct bundle *bundle, struct bundle_tensor tensor)
{
    bundle->tensors =
        alloc_grow(bundle->tensors, &bundle->capacity, bundle->count + 1, sizeof tensor);
    bundle->tensors[bundle->count++] = tensor;
}

void bundle_add(struct bundle *bundle, const char *key, enum dtype dtype, struct weight_shape shape,
                const void *values)
{
    uint64_t size = dtype_size(dtype);
    for (size_t i = 0; i < shape.rank; i++)
        size *= shape.sizes[i];
    add_tensor(bundle,
               (struct bundle_tensor){alloc_string(key), dtype, shape, bundle->data.size, size, 0});
    bytes_append(&bundle->data, values, size);
}

static void encode_header(struct bytes *out)
{
    wire_put_varint(out, HEADER_SHARDS, 1);
    size_t version = wire_begin(out, HEADER_VERSION);
    wire_put_varint(out, VERSION_PRODUCER, 1);
    wire_end(out, version);
}

static void encode_entry(struct bytes *out, const struct bundle_tensor *tensor)
{
    wire_put_varint(out, ENTRY_DTYPE, tensor->dtype);
    wire_put_shape(out, ENTRY_SHAPE, (const int64_t *)tensor->shape.sizes, tensor->shape.rank);
    wire_put_varint(out, ENTRY_OFFSET, tensor->offset);
    wire_put_varint(out, ENTRY_SIZE, tensor->size);
    wire_put_fixed32(out, ENTRY_CRC, tensor->crc);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct bundle_tensor *)a)->key, ((const struct bundle_tensor *)b)->key);
}

static uint32_t tensor_crc(const struct bundle *bundle, const struct bundle_tensor *tensor)
{
    struct span values = bundle_values(bundle, tensor);
    return record_frame_crc(values.data, values.size);
}

void bundle_seal(struct bundle *bundle)
{
    qsort(bundle->tensors, bundle->count, sizeof *bundle->tensors, compare_keys);
    size_t count = bundle->count + 1; /* the header comes first, under the empty key */
    struct table_entry *entries = ALLOC_ARRAY(struct table_entry, count);
    struct bytes *values = ALLOC_ARRAY(struct bytes, count);
    encode_header(&values[0]);
    entries[0].value = bytes_span(&values[0]);
    for (size_t i = 1; i < count; i++) {
        struct bundle_tensor *tensor = &bundle->tensors[i - 1];
        tensor->crc = tensor_crc(bundle, tensor);
        encode_entry(&values[i], tensor);
        entries[i] = (struct table_entry){{(const uint8_t *)tensor->key, strlen(tensor->key)},
                                          bytes_span(&values[i])};
    }
    bytes_free(&bundle->index);
    bundle->index = table_encode(entries, count);
    for (size_t i = 0; i < count; i++)
        bytes_free(&values[i]);
    free(values);
    free(entries);
}

static void decode_field(struct wire_field field, struct bundle_tensor *tensor)
{
    uint64_t dtype;
    if (field.tag == WIRE_TAG(ENTRY_DTYPE, WIRE_VARINT) && span_take_varint(&field.value, &dtype))
        tensor->dtype = (enum dtype)dtype;
    else if (field.tag == WIRE_TAG(ENTRY_OFFSET, WIRE_VARINT))
        span_take_varint(&field.value, &tensor->offset);
    else if (field.tag == WIRE_TAG(ENTRY_SIZE, WIRE_VARINT))
        span_take_varint(&field.value, &tensor->size);
    else if (field.tag == WIRE_TAG(ENTRY_CRC, WIRE_FIXED32)) {
        memcpy(&tensor->crc, field.value.data, sizeof tensor->crc);
        tensor->crc = le32toh(tensor->crc);
    }
}

static enum status decode_entry(void *context, struct table_entry entry, struct error *err)
{
    if (entry.key.size == 0 || entry.key.size > KEY_BYTES_MAX)
        return STATUS_OK;
    struct bundle_tensor tensor = {0};
    for (struct wire_field field; entry.value.size > 0; decode_field(field, &tensor))
        if (!wire_take(&entry.value, &field))
            return error_set(err, STATUS_BAD_DATA, "an entry is malformed");
    tensor.key = memcpy(alloc_zeroed(entry.key.size + 1, 1), entry.key.data, entry.key.size);
    add_tensor(context, tensor);
    return STATUS_OK;
}

enum status bundle_read_index(struct bundle *bundle, struct error *err)
{
    return table_walk(bytes_span(&bundle->index), decode_entry, bundle, err);
}

enum status bundle_check_data(const struct bundle *bundle, struct error *err)
{
    uint64_t unclaimed = bundle->data.size; /* so that the same bytes are not checked without end */
    for (size_t i = 0; i < bundle->count; unclaimed -= bundle->tensors[i++].size) {
        const struct bundle_tensor *tensor = &bundle->tensors[i];
        if (tensor->offset >= bundle->data.size || tensor->size > unclaimed ||
            tensor->size > bundle->data.size - tensor->offset)
            return error_set(err, STATUS_BAD_DATA, "it is cut short, at %zu bytes",
                             bundle->data.size);
        if (tensor_crc(bundle, tensor) != tensor->crc)
            return error_set(err, STATUS_BAD_DATA, "%s has a wrong checksum", tensor->key);
    }
    return STATUS_OK;
}

const struct bundle_tensor *bundle_find(const struct bundle *bundle, const char *key,
                                        enum dtype dtype)
{
    for (size_t i = 0; i < bundle->count; i++)
        if (bundle->tensors[i].dtype == dtype && strcmp(bundle->tensors[i].key, key) == 0)
            return &bundle->tensors[i];
    return NULL;
}

void bundle_free(struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->count; i++)
        free(bundle->tensors[i].key);
    free(bundle->tensors);
    bytes_free(&bundle->index);
    bytes_free(&bundle->data);
    *bundle = (struct bundle){0};
}
