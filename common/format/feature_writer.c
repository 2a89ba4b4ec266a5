#include "common/format/feature_writer.h"

#include "common/array/convert.h"
#include "common/base/error.h"
#include "common/format/wire.h"
#include "common/program/row.h"

enum {
    VALUES_FIELD = 1,
    BYTES_LIST_FIELD = 1,
    FLOAT_LIST_FIELD = 2,
    INT64_LIST_FIELD = 3,
};

void feature_write_numbers(const uint8_t *values, enum dtype dtype, size_t count, struct bytes *out)
{
    bool is_real = dtype_is_real(dtype);
    const struct converter converter = converter_make_plain(is_real ? DTYPE_FLOAT32 : DTYPE_INT64);
    size_t list = wire_begin(out, is_real ? FLOAT_LIST_FIELD : INT64_LIST_FIELD);
    size_t packed = wire_begin(out, VALUES_FIELD);
    for (size_t i = 0; i < count; i++) {
        union {
            float real;
            uint64_t whole;
        } value;
        bool fits = converter_run(&converter, &value, values + i * dtype_size(dtype), dtype, 1);
        ASSERT(fits);
        if (is_real)
            bytes_append(out, &value.real, sizeof value.real);
        else
            bytes_append_varint(out, value.whole);
    }
    wire_end(out, packed);
    wire_end(out, list);
}

void feature_write_strings(struct span strings, struct bytes *out)
{
    size_t list = wire_begin(out, BYTES_LIST_FIELD);
    while (strings.size > 0) {
        uint64_t size = row_take_count(&strings);
        wire_put_bytes(out, VALUES_FIELD, row_take_bytes(&strings, size).data, size);
    }
    wire_end(out, list);
}
