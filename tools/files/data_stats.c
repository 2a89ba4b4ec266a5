#include "tools/files/data_stats.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

void data_stats_begin_file(struct data_stats *stats)
{
    stats->has_last_label = false;
}

/* NULL if it is new, and there is no room. */
static struct data_stats_feature *find_or_add(struct data_stats *stats, struct span name,
                                              bool is_list)
{
    size_t low = 0;
    for (size_t high = stats->count; low < high;) {
        size_t middle = (low + high) / 2;
        struct data_stats_feature *known = &stats->features[middle];
        int order = known->is_list != is_list ? known->is_list - is_list
                                              : parsed_compare_names(known->name, name);
        if (order == 0)
            return known;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (stats->count == DATA_STATS_FEATURES_MAX)
        return NULL;
    stats->features = alloc_grow(stats->features, &stats->capacity, stats->count + 1,
                                 sizeof(struct data_stats_feature));
    struct data_stats_feature *added = &stats->features[low];
    memmove(added + 1, added, (stats->count++ - low) * sizeof *added);
    *added = (struct data_stats_feature){.name = {alloc_copy(name.data, name.size), name.size},
                                         .is_list = is_list,
                                         .length_min = UINT64_MAX};
    return added;
}

static void note_label(struct data_stats *stats, struct feature values)
{
    uint64_t label = 0;
    for (struct span run; feature_next_run(&values, &run);)
        label = XXH64(run.data, run.size, label);
    stats->label_counts[label % DATA_STATS_LABEL_BUCKETS]++;
    if (stats->has_last_label) {
        stats->neighbours++;
        stats->unlike_neighbours += label != stats->last_label;
    }
    stats->last_label = label;
    stats->has_last_label = true;
}

static void note_image(struct data_stats_images *images, struct span value)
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

static void note_strings(struct data_stats_feature *feature, struct feature values)
{
    for (struct span value; values.kind == FEATURE_BYTES && feature_next_run(&values, &value);) {
        feature->strings++;
        note_image(&feature->images, value);
    }
}

bool data_stats_holds_images(const struct data_stats_feature *feature)
{
    /* Raw pixels and text may begin like an image by chance. */
    const struct data_stats_images *images = &feature->images;
    bool only_bitmaps = images->formats == 1U << IMAGE_FORMAT_BMP;
    return images->count - (only_bitmaps ? images->unreadable : 0) > feature->strings / 2;
}

void data_stats_add(struct data_stats *stats, struct span payload)
{
    if (!parsed_read(&stats->parsed, payload)) {
        stats->other_records++;
        return;
    }
    for (size_t i = 0; i < stats->parsed.count; i++) {
        const struct parsed_feature *found = &stats->parsed.features[i];
        if (!found->is_list && parsed_compare_names(found->entry.name, stats->label) == 0)
            note_label(stats, feature_of_entry(&found->entry));
        struct data_stats_feature *feature = find_or_add(stats, found->entry.name, found->is_list);
        stats->features_left_out |= !feature;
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

void data_stats_free(struct data_stats *stats)
{
    for (size_t i = 0; i < stats->count; i++)
        free((void *)stats->features[i].name.data);
    free(stats->features);
    parsed_free(&stats->parsed);
}

bool data_stats_sorted_by_label(const struct data_stats *stats)
{
    if (stats->neighbours == 0)
        return false;
    double labels = 0, like_pairs = 0;
    for (size_t i = 0; i < DATA_STATS_LABEL_BUCKETS; i++) {
        double count = (double)stats->label_counts[i];
        labels += count;
        like_pairs += count * (count - 1);
    }
    double alike = like_pairs / (labels * (labels - 1));
    double expected = (double)stats->neighbours * (1 - alike);
    /* A quarter fewer changes of label than shuffling gives, and too few to be chance. */
    double missing = expected - (double)stats->unlike_neighbours;
    return missing > expected / 4 && missing > 3 * sqrt(expected * alike);
}
