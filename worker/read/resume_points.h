/* resume_points.h: places in shards from which reading can go on, since gzip cannot seek and
 * records have no index. The least recently put are forgotten first. Thread-safe. */
#pragma once

#include "common/format/record_reader.h"
#include "worker/read/shard_id.h"

struct resume_point {
    struct shard_id shard;
    uint64_t record; /* the next one to be read; always the first of a block */
    /* Of that block, if it ends in a large record of a plain local file; otherwise 0. Such a block
     * costs little to read again, so a shuffle window of photographs need not fit in memory. */
    uint64_t block_rows;
    uint64_t since_waypoint;   /* bytes read since the last one; 0 makes this a waypoint */
    uint64_t bad_record_count; /* before it */
    struct record_mark *mark;
};

struct resume_points;

/* Points with `block_rows` get half as much again, so that neither kind crowds the other out. */
struct resume_points *resume_points_create(uint64_t bytes_max);
void resume_points_destroy(struct resume_points *points);

/* Takes over the mark. */
void resume_points_put(struct resume_points *points, const struct resume_point *point);
/* Removes the point whose block has `record`, or else the last one from `least` to `record`, for
 * the caller to use and then put back or destroy. */
bool resume_points_take(struct resume_points *points, struct shard_id shard, uint64_t least,
                        uint64_t record, struct resume_point *out);
bool resume_points_have_block(struct resume_points *points, struct shard_id shard, uint64_t record);
