/* outline.h: what a record holds, without the values: workers make one of each record in a sample,
 * and the client takes a schema from them. Part of the wire protocol.
 *
 * An outline is a run of varints: the record's size and its outline_subject, then for each
 * feature the size of its name, the name itself, likewise its refusal, and the rest
 * of its members in order. */
#pragma once

#include "common/program/program.h"

enum {
    OUTLINE_RANK_MAX = 8
};

/* All but the last are part of the client library. */
enum outline_content {
    OUTLINE_OTHER = 0,
    OUTLINE_JPEG = 1,
    OUTLINE_PNG = 2,
    OUTLINE_IMAGES = 3,
    OUTLINE_UNKNOWN = 4, /* no string has been seen */
};

enum outline_subject {
    OUTLINE_UNPARSED = 0,
    OUTLINE_RECORD = 1,
    OUTLINE_HDF5_FILE = 2,
};

/* What has been seen of a feature's values, in one record or step or in many. */
struct outline_form {
    enum field_source source; /* 0 while none has had a kind; FIELD_ENCODED if kinds differ */
    enum dtype dtype;
    enum outline_content content;
    bool has_shape, varying;
    uint32_t rank;
    uint64_t shape[OUTLINE_RANK_MAX];
};

#define OUTLINE_FORM_INIT ((struct outline_form){.content = OUTLINE_UNKNOWN})

struct outline_feature {
    struct span name;
    bool is_list;
    struct outline_form form;
    struct span refusal; /* for an HDF5 dataset that cannot be read, the error */
};

/* Makes *form cover `other` too. */
void outline_form_merge(struct outline_form *form, const struct outline_form *other);

void outline_append_head(struct bytes *outline, uint64_t record_bytes,
                         enum outline_subject subject);
void outline_append_feature(struct bytes *outline, const struct outline_feature *feature);

/* These take from the front, and are false if it is malformed. Text is borrowed. */
bool outline_take_head(struct span *outline, uint64_t *record_bytes, enum outline_subject *subject);
bool outline_take_feature(struct span *outline, struct outline_feature *feature);
