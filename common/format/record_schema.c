#include "common/format/record_schema.h"

#include <string.h>

/* A feature's members, between its name and its shape. */
enum {
    IS_LIST,
    SOURCE,
    DTYPE,
    CONTENT,
    HAS_SHAPE,
    VARYING,
    RANK,
    MEMBERS
};

static enum schema_content merge_content(enum schema_content a, enum schema_content b)
{
    if (a == b || b == SCHEMA_UNKNOWN)
        return a;
    if (a == SCHEMA_UNKNOWN)
        return b;
    return a == SCHEMA_OTHER || b == SCHEMA_OTHER ? SCHEMA_OTHER : SCHEMA_IMAGES;
}

void schema_form_merge(struct schema_form *form, const struct schema_form *other)
{
    if (!form->source) {
        form->source = other->source;
        form->dtype = other->dtype;
    } else if (other->source && (other->source != form->source || other->dtype != form->dtype)) {
        form->source = FIELD_ENCODED;
    }
    form->content = merge_content(form->content, other->content);
    form->varying |= other->varying;
    if (!other->has_shape)
        return;
    size_t shape_bytes = other->rank * sizeof *other->shape;
    if (form->has_shape) {
        form->varying |=
            form->rank != other->rank || memcmp(form->shape, other->shape, shape_bytes) != 0;
    } else {
        form->has_shape = true;
        form->rank = other->rank;
        memcpy(form->shape, other->shape, shape_bytes);
    }
}

void record_schema_append_head(struct bytes *schema, uint64_t record_bytes,
                               enum schema_subject subject)
{
    bytes_append_varint(schema, record_bytes);
    bytes_append_varint(schema, subject);
}

static void append_text(struct bytes *schema, struct span text)
{
    bytes_append_varint(schema, text.size);
    bytes_append(schema, text.data, text.size);
}

void record_schema_append_feature(struct bytes *schema, const struct schema_feature *feature)
{
    const struct schema_form *form = &feature->form;
    const uint64_t members[MEMBERS] = {
        [IS_LIST] = feature->is_list, [SOURCE] = form->source,       [DTYPE] = form->dtype,
        [CONTENT] = form->content,    [HAS_SHAPE] = form->has_shape, [VARYING] = form->varying,
        [RANK] = form->rank};
    append_text(schema, feature->name);
    append_text(schema, feature->refusal);
    for (size_t i = 0; i < MEMBERS; i++)
        bytes_append_varint(schema, members[i]);
    for (size_t i = 0; i < form->rank; i++)
        bytes_append_varint(schema, form->shape[i]);
}

static bool take_varints(struct span *schema, uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!span_take_varint(schema, &values[i]))
            return false;
    return true;
}

bool record_schema_take_head(struct span *schema, uint64_t *record_bytes,
                             enum schema_subject *subject)
{
    uint64_t number = 0;
    bool ok = span_take_varint(schema, record_bytes) && span_take_varint(schema, &number);
    *subject = (enum schema_subject)number;
    return ok && number <= SCHEMA_OF_TABLE;
}

static bool take_text(struct span *schema, struct span *text)
{
    uint64_t size;
    if (!span_take_varint(schema, &size) || size > schema->size)
        return false;
    *text = (struct span){schema->data, size};
    *schema = (struct span){schema->data + size, schema->size - size};
    return true;
}

bool record_schema_take_feature(struct span *schema, struct schema_feature *feature)
{
    uint64_t members[MEMBERS];
    struct span name, refusal;
    if (!take_text(schema, &name) || !take_text(schema, &refusal) ||
        !take_varints(schema, members, MEMBERS) || members[SOURCE] > FIELD_STRINGS ||
        members[SOURCE] == FIELD_RECORD || members[DTYPE] > UINT8_MAX ||
        members[CONTENT] > SCHEMA_UNKNOWN || members[RANK] > SCHEMA_RANK_MAX)
        return false;
    *feature = (struct schema_feature){.name = name,
                                       .refusal = refusal,
                                       .is_list = members[IS_LIST] != 0,
                                       .form = {.source = (enum field_source)members[SOURCE],
                                                .dtype = (enum dtype)members[DTYPE],
                                                .content = (enum schema_content)members[CONTENT],
                                                .has_shape = members[HAS_SHAPE] != 0,
                                                .varying = members[VARYING] != 0,
                                                .rank = (uint32_t)members[RANK]}};
    return take_varints(schema, feature->form.shape, feature->form.rank);
}
