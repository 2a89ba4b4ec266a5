#include "tests/fuzz/rpc/tamper.h"

#include <string.h>

#include "proto/tf_graph.pb-c.h"

#include "common/base/error.h"
#include "common/base/minmax.h"
#include "common/format/wire.h"
#include "common/rpc/protocol.h"
#include "tests/fuzz/support/input.h"

static const char *const texts[] = {
    "",       "~/good", "~/bad/*", "~/good/0", "~/good/1", "~/bad/0", "~/bad/1", "~/*/../good/[01]",
    "~/none", "id",     "pixels",  "real",     ":7",       "w:1",     "[::1]:2",
};

/* Near a power of two, near the old value, small, or anything. From zeros, the greatest. */
static uint64_t take_number(uint64_t old, struct span *input)
{
    uint8_t form = input_byte(input);
    switch (form >> 6) {
    case 0:
        return (UINT64_MAX >> form) + (uint64_t)((int8_t)input_byte(input) % 3);
    case 1:
        return old + (form & 63) - 32;
    case 2:
        return form & 63;
    default:
        return input_varint(input);
    }
}

static void put_text(struct bytes *out, const char *home, struct span *input)
{
    uint8_t choice = input_byte(input);
    const char *known = texts[choice % COUNT_OF(texts)];
    struct span text =
        choice < 128 ? (struct span){(const uint8_t *)known, strlen(known)} : input_part(input);
    size_t at_home = text.size > 0 && text.data[0] == '~';
    bytes_append(out, home, at_home * strlen(home));
    for (size_t copies = choice == UINT8_MAX ? 500 : 1; copies > 0; copies--)
        bytes_append(out, text.data + at_home, text.size - at_home);
}

static void apply(struct bytes *out, struct span old, enum tamper_action action)
{
    for (int copies = action == TAMPER_DOUBLE ? 2 : 0; copies > 0; copies--)
        bytes_append(out, old.data, old.size);
}

static void change_packed(struct bytes *out, struct span run, struct span *input)
{
    struct span rest = run, after = run;
    uint64_t old = 0;
    for (size_t skipped = input_byte(input); span_take_varint(&after, &old) && skipped--;)
        rest = after;
    bytes_append(out, run.data, run.size - rest.size);
    enum tamper_action action = input_byte(input) % TAMPER_ACTIONS;
    if (action == TAMPER_SET)
        bytes_append_varint(out, take_number(old, input));
    apply(out, (struct span){rest.data, rest.size - after.size}, action);
    bytes_append(out, after.data, after.size);
}

static void change_bytes(struct bytes *out, struct span old, struct span *input)
{
    size_t start = out->size, size = take_number(old.size, input) % (2 * old.size + 64);
    memset(bytes_extend(out, size), 0, size);
    memcpy(out->data + start, old.data, min_u64(size, old.size));
    if (size > 0)
        out->data[start + input_u16(input) % size] ^= 0x80;
}

static void change(struct bytes *out, struct span message, const ProtobufCMessageDescriptor *type,
                   const char *home, struct span *input);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static void put_value(struct bytes *out, const ProtobufCFieldDescriptor *field, struct span old,
                      const char *home, struct span *input)
{
    uint64_t number = 0;
    if (field->type == PROTOBUF_C_TYPE_FIXED64 || field->type == PROTOBUF_C_TYPE_DOUBLE) {
        memcpy(&number, old.data, min_u64(old.size, sizeof number));
        bytes_append_varint(out, WIRE_TAG(field->id, WIRE_FIXED64));
        bytes_append(out, &(uint64_t){take_number(number, input)}, sizeof number);
        return;
    }
    if (field->type < PROTOBUF_C_TYPE_STRING && field->label != PROTOBUF_C_LABEL_REPEATED) {
        span_take_varint(&old, &number);
        wire_put_varint(out, field->id, take_number(number, input));
        return;
    }
    size_t begun = wire_begin(out, field->id);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        change(out, old, field->descriptor, home, input);
    else if (strcmp(field->name, "program") == 0)
        change(out, old, &millrace__program__descriptor, home, input);
    else if (strcmp(field->name, "map") == 0)
        change(out, old, &tf__graph__descriptor, home, input);
    else if (field->type == PROTOBUF_C_TYPE_STRING)
        put_text(out, home, input);
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        change_bytes(out, old, input);
    else
        change_packed(out, old, input);
    wire_end(out, begun);
}

/* An occurrence that is not there is put in front, so that an attachment stays last. */
// NOLINTNEXTLINE(misc-no-recursion)
static void change(struct bytes *out, struct span message, const ProtobufCMessageDescriptor *type,
                   const char *home, struct span *input)
{
    if (type->n_fields == 0)
        return;
    const ProtobufCFieldDescriptor *field = &type->fields[input_byte(input) % type->n_fields];
    size_t skipped = input_byte(input) % 4 * (field->label == PROTOBUF_C_LABEL_REPEATED);
    struct span whole = {message.data, 0}, value = whole;
    struct wire_field next;
    for (struct span rest = message, before = rest; wire_take(&rest, &next); before = rest) {
        if (next.tag >> 3 == field->id && skipped-- == 0) {
            whole = (struct span){before.data, before.size - rest.size};
            value = next.value;
        }
    }
    size_t start = (size_t)(whole.data - message.data);
    bytes_append(out, message.data, start);
    enum tamper_action action = input_byte(input) % TAMPER_ACTIONS;
    if (action == TAMPER_SET)
        put_value(out, field, value, home, input);
    apply(out, whole, action);
    bytes_append(out, whole.data + whole.size, message.size - start - whole.size);
}

void tamper(struct bytes *wire, const ProtobufCMessageDescriptor *type, const char *home,
            struct span *input)
{
    struct bytes changed = {0};
    bytes_extend(&changed, 0);
    bytes_extend(wire, 0);
    change(&changed, bytes_span(wire), type, home, input);
    bytes_free(wire);
    *wire = changed;
}
