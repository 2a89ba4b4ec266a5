#include "common/format/outline.h"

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

static enum outline_content merge_content(enum outline_content a, enum outline_content b)
{
    if (a == b || b == OUTLINE_UNKNOWN)
        return a;
    if (a == OUTLINE_UNKNOWN)
        return b;
    return a == OUTLINE_OTHER || b == OUTLINE_OTHER ? OUTLINE_OTHER : OUTLINE_IMAGES;
}

void outline_form_merge(struct outline_form *form, const struct outline_form *other)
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

void outline_append_head(struct bytes *outline, uint64_t record_bytes, enum outline_subject subject)
{
    bytes_append_varint(outline, record_bytes);
    bytes_append_varint(outline, subject);
}

static void append_text(struct bytes *outline, struct span text)
{
    bytes_append_varint(outline, text.size);
    bytes_append(outline, text.data, text.size);
}

void outline_append_feature(struct bytes *outline, const struct outline_feature *feature)
{
    const struct outline_form *form = &feature->form;
    const uint64_t members[MEMBERS] = {
        [IS_LIST] = feature->is_list, [SOURCE] = form->source,       [DTYPE] = form->dtype,
        [CONTENT] = form->content,    [HAS_SHAPE] = form->has_shape, [VARYING] = form->varying,
        [RANK] = form->rank};
    append_text(outline, feature->name);
    append_text(outline, feature->refusal);
    for (size_t i = 0; i < MEMBERS; i++)
        bytes_append_varint(outline, members[i]);
    for (size_t i = 0; i < form->rank; i++)
        bytes_append_varint(outline, form->shape[i]);
}

static bool take_varints(struct span *outline, uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!span_take_varint(outline, &values[i]))
            return false;
    return true;
}

bool outline_take_head(struct span *outline, uint64_t *record_bytes, enum outline_subject *subject)
{
    uint64_t number = 0;
    bool ok = span_take_varint(outline, record_bytes) && span_take_varint(outline, &number);
    *subject = (enum outline_subject)number;
    return ok && number <= OUTLINE_HDF5_FILE;
}

static bool take_text(struct span *outline, struct span *text)
{
    uint64_t size;
    if (!span_take_varint(outline, &size) || size > outline->size)
        return false;
    *text = (struct span){outline->data, size};
    *outline = (struct span){outline->data + size, outline->size - size};
    return true;
}

bool outline_take_feature(struct span *outline, struct outline_feature *feature)
{
    uint64_t members[MEMBERS];
    struct span name, refusal;
    if (!take_text(outline, &name) || !take_text(outline, &refusal) ||
        !take_varints(outline, members, MEMBERS) || members[SOURCE] > FIELD_STRINGS ||
        members[SOURCE] == FIELD_RECORD || members[DTYPE] > UINT8_MAX ||
        members[CONTENT] > OUTLINE_UNKNOWN || members[RANK] > OUTLINE_RANK_MAX)
        return false;
    *feature = (struct outline_feature){.name = name,
                                        .refusal = refusal,
                                        .is_list = members[IS_LIST] != 0,
                                        .form = {.source = (enum field_source)members[SOURCE],
                                                 .dtype = (enum dtype)members[DTYPE],
                                                 .content = (enum outline_content)members[CONTENT],
                                                 .has_shape = members[HAS_SHAPE] != 0,
                                                 .varying = members[VARYING] != 0,
                                                 .rank = (uint32_t)members[RANK]}};
    return take_varints(outline, feature->form.shape, feature->form.rank);
}
