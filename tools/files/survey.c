#include "tools/files/survey.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

void survey_begin_file(struct survey *survey)
{
    survey->has_last_label = false;
}

/* NULL if it is new, and there is no room. */
static struct survey_feature *find_or_add(struct survey *survey, struct span name, bool is_list)
{
    size_t low = 0;
    for (size_t high = survey->count; low < high;) {
        size_t middle = (low + high) / 2;
        struct survey_feature *known = &survey->features[middle];
        int order = known->is_list != is_list ? known->is_list - is_list
                                              : parsed_compare_names(known->name, name);
        if (order == 0)
            return known;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (survey->count == SURVEY_FEATURES_MAX)
        return NULL;
    survey->features = alloc_grow(survey->features, &survey->capacity, survey->count + 1,
                                  sizeof(struct survey_feature));
    struct survey_feature *added = &survey->features[low];
    memmove(added + 1, added, (survey->count++ - low) * sizeof *added);
    *added = (struct survey_feature){.name = {alloc_copy(name.data, name.size), name.size},
                                     .is_list = is_list,
                                     .length_min = UINT64_MAX};
    return added;
}

static void note_label(struct survey *survey, struct feature values)
{
    uint64_t label = 0;
    for (struct span run; feature_next_run(&values, &run);)
        label = XXH64(run.data, run.size, label);
    survey->label_counts[label % SURVEY_LABEL_BUCKETS]++;
    if (survey->has_last_label) {
        survey->neighbours++;
        survey->unlike_neighbours += label != survey->last_label;
    }
    survey->last_label = label;
    survey->has_last_label = true;
}

static void note_image(struct survey_images *images, struct span value)
{
    enum image_format format = image_sniff(value);
    if (format == IMAGE_FORMAT_UNKNOWN)
        return;
    bool first = images->count++ == images->unreadable;
    images->formats |= 1U << format;
    struct image_header header;
    struct error ignored;
    if (image_read_header(value, &header, &ignored) != STATUS_OK) {
        images->unreadable++;
        return;
    }
    const uint32_t sizes[] = {header.height, header.width, header.channels};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        images->least[i] = first ? sizes[i] : (uint32_t)min_u64(images->least[i], sizes[i]);
        images->most[i] = (uint32_t)max_u64(images->most[i], sizes[i]);
    }
}

static void note_strings(struct survey_feature *feature, struct feature values)
{
    for (struct span value; values.kind == FEATURE_BYTES && feature_next_run(&values, &value);) {
        feature->strings++;
        note_image(&feature->images, value);
    }
}

bool survey_holds_images(const struct survey_feature *feature)
{
    /* Raw pixels and text may begin like an image by chance. */
    const struct survey_images *images = &feature->images;
    bool only_bitmaps = images->formats == 1U << IMAGE_FORMAT_BMP;
    return images->count - (only_bitmaps ? images->unreadable : 0) > feature->strings / 2;
}

void survey_add(struct survey *survey, struct span payload)
{
    if (!parsed_read(&survey->parsed, payload)) {
        survey->other_records++;
        return;
    }
    for (size_t i = 0; i < survey->parsed.count; i++) {
        const struct parsed_feature *found = &survey->parsed.features[i];
        if (!found->is_list && parsed_compare_names(found->entry.name, survey->label) == 0)
            note_label(survey, feature_of_entry(&found->entry));
        struct survey_feature *feature = find_or_add(survey, found->entry.name, found->is_list);
        survey->features_left_out |= !feature;
        if (feature) {
            feature->kinds |= found->kinds;
            feature->records++;
            feature->length_min = min_u64(feature->length_min, found->length);
            feature->length_max = max_u64(feature->length_max, found->length);
            if (!found->is_list)
                note_strings(feature, feature_of_entry(&found->entry));
        }
    }
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        free((void *)survey->features[i].name.data);
    free(survey->features);
    parsed_free(&survey->parsed);
}

bool survey_sorted_by_label(const struct survey *survey)
{
    if (survey->neighbours == 0)
        return false;
    double labels = 0, like_pairs = 0;
    for (size_t i = 0; i < SURVEY_LABEL_BUCKETS; i++) {
        double count = (double)survey->label_counts[i];
        labels += count;
        like_pairs += count * (count - 1);
    }
    double alike = like_pairs / (labels * (labels - 1));
    double expected = (double)survey->neighbours * (1 - alike);
    /* A quarter fewer changes of label than shuffling gives, and too few to be chance. */
    double missing = expected - (double)survey->unlike_neighbours;
    return missing > expected / 4 && missing > 3 * sqrt(expected * alike);
}
