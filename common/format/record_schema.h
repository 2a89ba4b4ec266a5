/* record_schema.h: what a record holds, without the values: workers make one of each record in a
 * sample, and the client takes a schema from them. Part of the wire protocol.
 *
 * A record schema is a run of varints: the record's size and its schema_subject, then for each
 * feature the size of its name, the name itself, likewise its refusal, and the rest
 * of its members in order. */
#pragma once

#include "common/program/program.h"

enum {
    SCHEMA_RANK_MAX = 8
};

/* All but the last are part of the client library. */
enum schema_content {
    SCHEMA_OTHER = 0,
    SCHEMA_JPEG = 1,
    SCHEMA_PNG = 2,
    SCHEMA_IMAGES = 3,
    SCHEMA_UNKNOWN = 4, /* no string has been seen */
};

enum schema_subject {
    SCHEMA_UNPARSED = 0,
    SCHEMA_OF_RECORD = 1,
    SCHEMA_OF_TABLE = 2,
};

/* What has been seen of a feature's values, in one record or step or in many. */
struct schema_form {
    enum field_source source; /* 0 while none has had a kind; FIELD_ENCODED if kinds differ */
    enum dtype dtype;
    enum schema_content content;
    bool has_shape, varying;
    uint32_t rank;
    uint64_t shape[SCHEMA_RANK_MAX];
};

#define SCHEMA_FORM_INIT ((struct schema_form){.content = SCHEMA_UNKNOWN})

struct schema_feature {
    struct span name;
    bool is_list;
    struct schema_form form;
    struct span refusal; /* for a column that cannot be read, the error */
};

/* Makes *form cover `other` too. */
void schema_form_merge(struct schema_form *form, const struct schema_form *other);

void record_schema_append_head(struct bytes *schema, uint64_t record_bytes,
                               enum schema_subject subject);
void record_schema_append_feature(struct bytes *schema, const struct schema_feature *feature);

/* These take from the front, and are false if it is malformed. Text is borrowed. */
bool record_schema_take_head(struct span *schema, uint64_t *record_bytes,
                             enum schema_subject *subject);
bool record_schema_take_feature(struct span *schema, struct schema_feature *feature);
