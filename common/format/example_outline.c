#include "common/format/example_outline.h"

#include "common/format/example.h"
#include "common/format/image/header.h"
#include "common/format/outline.h"

static enum outline_content content_of(struct span string)
{
    switch (image_sniff(string)) {
    case IMAGE_FORMAT_UNKNOWN:
        return OUTLINE_OTHER;
    case IMAGE_FORMAT_JPEG:
        return OUTLINE_JPEG;
    case IMAGE_FORMAT_PNG:
        return OUTLINE_PNG;
    default:
        return OUTLINE_IMAGES;
    }
}

/* False if the feature is malformed. */
static bool cover_feature(struct outline_form *form, struct feature feature)
{
    static const struct outline_form kinds[] = {
        [FEATURE_BYTES] = {.source = FIELD_STRINGS, .dtype = DTYPE_UINT8},
        [FEATURE_FLOAT] = {.source = FIELD_FLOAT, .dtype = DTYPE_FLOAT32},
        [FEATURE_INT64] = {.source = FIELD_INT64, .dtype = DTYPE_INT64},
    };
    struct outline_form seen = kinds[feature.kind];
    if (!feature_count(feature, &seen.shape[0]))
        return false;
    seen.has_shape = true;
    seen.rank = seen.shape[0] != 1;
    seen.content = OUTLINE_UNKNOWN;
    outline_form_merge(form, &seen);
    for (struct span string;
         feature.kind == FEATURE_BYTES && feature_next_run(&feature, &string);) {
        seen.content = content_of(string);
        outline_form_merge(form, &seen);
    }
    return true;
}

static bool cover_steps(struct outline_form *form, struct feature_list list)
{
    for (struct span step; feature_list_next(&list, &step);)
        if (!cover_feature(form, feature_of_message(step)))
            return false;
    return !list.malformed;
}

static bool append_map(struct example map, bool is_list, struct bytes *outline)
{
    for (struct example_entry entry; example_next(&map, &entry);) {
        struct outline_feature feature = {
            .name = entry.name, .is_list = is_list, .form = OUTLINE_FORM_INIT};
        if (is_list ? !cover_steps(&feature.form, feature_list_of_entry(&entry))
                    : !cover_feature(&feature.form, feature_of_entry(&entry)))
            return false;
        outline_append_feature(outline, &feature);
    }
    return !map.malformed;
}

void example_outline(struct span payload, struct bytes *outline)
{
    size_t start = outline->size;
    outline_append_head(outline, payload.size, OUTLINE_RECORD);
    if (append_map(example_open(payload), false, outline) &&
        append_map(example_open_lists(payload), true, outline))
        return;
    outline->size = start;
    outline_append_head(outline, payload.size, OUTLINE_UNPARSED);
}
