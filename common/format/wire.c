#include "common/format/wire.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file formats are read in place");

enum {
    GROUP_DEPTH_MAX = 100, /* protobuf's own limit on nesting */
    SHAPE_DIMENSION = 2,
    DIMENSION_SIZE = 1,
};

static bool take_bytes(struct span *message, uint64_t size, struct span *value)
{
    if (size > message->size)
        return false;
    *value = (struct span){message->data, size};
    *message = (struct span){message->data + size, message->size - size};
    return true;
}

/* The two ends of a group count as fields here. */
static bool take_flat(struct span *message, struct wire_field *field)
{
    uint64_t tag, number;
    if (!span_take_varint(message, &tag) || tag > UINT32_MAX || tag < 8)
        return false;
    field->tag = (uint32_t)tag;
    struct span rest = *message;
    switch (tag & 7) {
    case WIRE_VARINT:
        return span_take_varint(&rest, &number) &&
               take_bytes(message, message->size - rest.size, &field->value);
    case WIRE_FIXED64:
        return take_bytes(message, 8, &field->value);
    case WIRE_FIXED32:
        return take_bytes(message, 4, &field->value);
    case WIRE_BYTES:
        return span_take_varint(message, &number) && take_bytes(message, number, &field->value);
    case WIRE_GROUP:
    case WIRE_GROUP_END:
        return take_bytes(message, 0, &field->value);
    default:
        return false;
    }
}

static bool skip_group(struct span *message, uint32_t tag)
{
    uint32_t open[GROUP_DEPTH_MAX] = {tag >> 3};
    for (size_t depth = 1; depth > 0;) {
        struct wire_field inner;
        if (!take_flat(message, &inner))
            return false;
        if ((inner.tag & 7) == WIRE_GROUP_END && open[--depth] != inner.tag >> 3)
            return false;
        if ((inner.tag & 7) == WIRE_GROUP) {
            if (depth == GROUP_DEPTH_MAX)
                return false;
            open[depth++] = inner.tag >> 3;
        }
    }
    return true;
}

bool wire_take_any(struct span *message, struct wire_field *field)
{
    if (!take_flat(message, field) || (field->tag & 7) == WIRE_GROUP_END)
        return false;
    return (field->tag & 7) != WIRE_GROUP || skip_group(message, field->tag);
}

void wire_put_varint(struct bytes *message, uint32_t number, uint64_t value)
{
    bytes_append_varint(message, WIRE_TAG(number, WIRE_VARINT));
    bytes_append_varint(message, value);
}

static void put_fixed(struct bytes *message, uint32_t number, const void *value, size_t size)
{
    bytes_append_varint(message, WIRE_TAG(number, size == 4 ? WIRE_FIXED32 : WIRE_FIXED64));
    bytes_append(message, value, size);
}

void wire_put_fixed32(struct bytes *message, uint32_t number, uint32_t value)
{
    put_fixed(message, number, &value, sizeof value);
}

void wire_put_float(struct bytes *message, uint32_t number, float value)
{
    put_fixed(message, number, &value, sizeof value);
}

void wire_put_double(struct bytes *message, uint32_t number, double value)
{
    put_fixed(message, number, &value, sizeof value);
}

void wire_put_header(struct bytes *message, uint32_t number, size_t size)
{
    bytes_append_varint(message, WIRE_TAG(number, WIRE_BYTES));
    bytes_append_varint(message, size);
}

void wire_put_bytes(struct bytes *message, uint32_t number, const void *data, size_t size)
{
    wire_put_header(message, number, size);
    bytes_append(message, data, size);
}

void wire_put_string(struct bytes *message, uint32_t number, const char *text)
{
    wire_put_bytes(message, number, text, strlen(text));
}

void wire_put_shape(struct bytes *message, uint32_t number, const int64_t *sizes, size_t rank)
{
    size_t shape = wire_begin(message, number);
    for (size_t i = 0; i < rank; i++) {
        wire_put_header(message, SHAPE_DIMENSION, 1 + varint_size((uint64_t)sizes[i]));
        wire_put_varint(message, DIMENSION_SIZE, (uint64_t)sizes[i]);
    }
    wire_end(message, shape);
}

size_t wire_begin(struct bytes *message, uint32_t number)
{
    bytes_append_varint(message, WIRE_TAG(number, WIRE_BYTES));
    return message->size;
}

void wire_end(struct bytes *message, size_t begun)
{
    /* The length is encoded after the content, and then changes places with it. */
    size_t size = message->size - begun;
    bytes_append_varint(message, size);
    uint8_t length[VARINT_BYTES_MAX], *content = message->data + begun;
    size_t length_size = message->size - begun - size;
    memcpy(length, content + size, length_size);
    memmove(content + length_size, content, size);
    memcpy(content, length, length_size);
}
