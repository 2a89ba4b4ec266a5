/* data_stats.h: what a data set's records hold, summed up a record at a time.
 * Zeroed, with `label` set, it is ready. */
#pragma once

#include "common/format/image/header.h"
#include "tools/files/parsed.h"

enum {
    DATA_STATS_FEATURES_MAX = 10000,
    DATA_STATS_LABEL_BUCKETS = 4096,
};

/* The values of a feature that begin as an image does. */
struct data_stats_images {
    uint64_t count, unreadable; /* the second are those whose header is damaged or unsupported */
    unsigned formats;           /* a bit for each image_format */
    uint32_t least[3], most[3]; /* height, width and channels, of the readable ones */
};

struct data_stats_feature {
    struct span name; /* owned */
    bool is_list;
    unsigned kinds; /* as in parsed_feature */
    uint64_t records, length_min, length_max;
    uint64_t strings; /* bytes values, outside feature lists */
    struct data_stats_images images;
};

struct data_stats {
    struct span label;                   /* the name of the feature */
    uint64_t other_records;              /* neither Example nor SequenceExample */
    struct data_stats_feature *features; /* by name, with the lists last */
    size_t count, capacity;
    bool features_left_out; /* past DATA_STATS_FEATURES_MAX */

    struct parsed parsed;
    uint64_t label_counts[DATA_STATS_LABEL_BUCKETS]; /* by hash */
    uint64_t neighbours, unlike_neighbours;          /* pairs of labels within a file */
    uint64_t last_label;
    bool has_last_label;
};

void data_stats_begin_file(struct data_stats *stats);
void data_stats_add(struct data_stats *stats, struct span payload);
void data_stats_free(struct data_stats *stats);

/* Whether most of its values are encoded images. */
bool data_stats_holds_images(const struct data_stats_feature *feature);

/* Whether neighbouring records share their label far more often than shuffled ones would. */
bool data_stats_sorted_by_label(const struct data_stats *stats);
