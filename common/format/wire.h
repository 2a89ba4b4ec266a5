/* wire.h: protobuf's wire format, for messages that are read in place or written field by field. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/bytes.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2, /* also strings, messages and packed lists */
    WIRE_GROUP = 3,
    WIRE_GROUP_END = 4,
    WIRE_FIXED32 = 5,
};

#define WIRE_TAG(number, type) ((uint32_t)(number) << 3 | (type))

struct wire_field {
    uint32_t tag;
    struct span value; /* as encoded, without tag or length; empty for a group */
};

/* wire_take for every case. */
bool wire_take_any(struct span *message, struct wire_field *field);

/* wire_take for a one-byte tag, a length of one or two bytes and its content, which is nearly every
 * field of a tf.Example. False, with nothing taken, for anything else. */
static inline bool wire_take_short(struct span *message, struct wire_field *field)
{
    const uint8_t *at = message->data;
    if (message->size < 3 || (at[0] & 0x87) != WIRE_BYTES || at[0] < 8 || (at[1] & at[2] & 0x80))
        return false;
    size_t header = at[1] < 0x80 ? 2 : 3;
    size_t size = at[1] < 0x80 ? at[1] : (at[1] & 0x7fU) | (size_t)at[2] << 7;
    if (size > message->size - header)
        return false;
    *field = (struct wire_field){at[0], {at + header, size}};
    *message = (struct span){at + header + size, message->size - header - size};
    return true;
}

/* Takes one field off the front. False if there is none, or it is malformed. */
static inline bool wire_take(struct span *message, struct wire_field *field)
{
    if (wire_take_short(message, field))
        return true;
    /* Through copies, so that the caller's own can stay in registers. */
    struct span rest = *message;
    struct wire_field any;
    if (!wire_take_any(&rest, &any))
        return false;
    *message = rest;
    *field = any;
    return true;
}

void wire_put_varint(struct bytes *message, uint32_t number, uint64_t value);
void wire_put_fixed32(struct bytes *message, uint32_t number, uint32_t value);
void wire_put_float(struct bytes *message, uint32_t number, float value);
void wire_put_double(struct bytes *message, uint32_t number, double value);
/* The start of a field whose `size` bytes of content follow, perhaps from another buffer. */
void wire_put_header(struct bytes *message, uint32_t number, size_t size);
void wire_put_bytes(struct bytes *message, uint32_t number, const void *data, size_t size);
void wire_put_string(struct bytes *message, uint32_t number, const char *text);
/* A TensorShapeProto, which TensorFlow's graphs, checkpoints and elements all hold. */
void wire_put_shape(struct bytes *message, uint32_t number, const int64_t *sizes, size_t rank);

/* What is appended between the two calls becomes a nested message or a packed list. They nest. */
size_t wire_begin(struct bytes *message, uint32_t number);
void wire_end(struct bytes *message, size_t begun);
