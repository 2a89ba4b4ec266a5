#include "common/format/feature_writer.h"

#include "common/array/convert.h"
#include "common/array/row.h"
#include "common/base/error.h"

enum {
    VALUES_FIELD = 1,
    BYTES_LIST_FIELD = 1,
    FLOAT_LIST_FIELD = 2,
    INT64_LIST_FIELD = 3,
    LENGTH_DELIMITED = 2,
};

static void append_field(struct bytes *out, unsigned number, struct span content)
{
    bytes_append_varint(out, number << 3 | LENGTH_DELIMITED);
    bytes_append_varint(out, content.size);
    bytes_append(out, content.data, content.size);
}

void feature_write_numbers(const uint8_t *values, enum dtype dtype, size_t count, struct bytes *out)
{
    bool is_real = dtype_is_real(dtype);
    const struct converter converter = converter_make_plain(is_real ? DTYPE_FLOAT32 : DTYPE_INT64);
    struct bytes packed = {0}, list = {0};
    for (size_t i = 0; i < count; i++) {
        union {
            float real;
            uint64_t whole;
        } value;
        bool fits = converter_run(&converter, &value, values + i * dtype_size(dtype), dtype, 1);
        ASSERT(fits);
        if (is_real)
            bytes_append(&packed, &value.real, sizeof value.real);
        else
            bytes_append_varint(&packed, value.whole);
    }
    append_field(&list, VALUES_FIELD, bytes_span(&packed));
    append_field(out, is_real ? FLOAT_LIST_FIELD : INT64_LIST_FIELD, bytes_span(&list));
    bytes_free(&packed);
    bytes_free(&list);
}

void feature_write_strings(struct span strings, struct bytes *out)
{
    struct bytes list = {0};
    while (strings.size > 0) {
        uint64_t size = row_take_count(&strings);
        append_field(&list, VALUES_FIELD, row_take_bytes(&strings, size));
    }
    append_field(out, BYTES_LIST_FIELD, bytes_span(&list));
    bytes_free(&list);
}
