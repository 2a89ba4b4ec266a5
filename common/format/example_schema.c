#include "common/format/example_schema.h"

#include "common/format/example.h"
#include "common/format/image/header.h"
#include "common/format/record_schema.h"

static enum schema_content content_of(struct span string)
{
    switch (image_sniff(string)) {
    case IMAGE_FORMAT_UNKNOWN:
        return SCHEMA_OTHER;
    case IMAGE_FORMAT_JPEG:
        return SCHEMA_JPEG;
    case IMAGE_FORMAT_PNG:
        return SCHEMA_PNG;
    default:
        return SCHEMA_IMAGES;
    }
}

/* False if the feature is malformed. */
static bool cover_feature(struct schema_form *form, struct feature feature)
{
    static const struct schema_form kinds[] = {
        [FEATURE_BYTES] = {.source = FIELD_STRINGS, .dtype = DTYPE_UINT8},
        [FEATURE_FLOAT] = {.source = FIELD_FLOAT, .dtype = DTYPE_FLOAT32},
        [FEATURE_INT64] = {.source = FIELD_INT64, .dtype = DTYPE_INT64},
    };
    struct schema_form seen = kinds[feature.kind];
    if (!feature_count(feature, &seen.shape[0]))
        return false;
    seen.has_shape = true;
    seen.rank = seen.shape[0] != 1;
    seen.content = SCHEMA_UNKNOWN;
    schema_form_merge(form, &seen);
    for (struct span string;
         feature.kind == FEATURE_BYTES && feature_next_run(&feature, &string);) {
        seen.content = content_of(string);
        schema_form_merge(form, &seen);
    }
    return true;
}

static bool cover_steps(struct schema_form *form, struct feature_list list)
{
    for (struct span step; feature_list_next(&list, &step);)
        if (!cover_feature(form, feature_of_message(step)))
            return false;
    return !list.malformed;
}

static bool append_map(struct example map, bool is_list, struct bytes *schema)
{
    for (struct example_entry entry; example_next(&map, &entry);) {
        struct schema_feature feature = {
            .name = entry.name, .is_list = is_list, .form = SCHEMA_FORM_INIT};
        if (is_list ? !cover_steps(&feature.form, feature_list_of_entry(&entry))
                    : !cover_feature(&feature.form, feature_of_entry(&entry)))
            return false;
        record_schema_append_feature(schema, &feature);
    }
    return !map.malformed;
}

void example_schema(struct span payload, struct bytes *schema)
{
    size_t start = schema->size;
    record_schema_append_head(schema, payload.size, SCHEMA_OF_RECORD);
    if (append_map(example_open(payload), false, schema) &&
        append_map(example_open_lists(payload), true, schema))
        return;
    schema->size = start;
    record_schema_append_head(schema, payload.size, SCHEMA_UNPARSED);
}
