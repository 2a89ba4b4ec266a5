/* scan.h: one read's passage through a shard, a block at a time, from the nearest resume point.
 * The caller holds the shard's claim. */
#pragma once

#include "common/format/record_reader.h"
#include "worker/read/engine.h"
#include "worker/read/resume_points.h"
#include "worker/read/tables.h"

/* Set the first group, and zero the rest. */
struct scan {
    const struct read_request *request;
    struct shard_id shard;
    struct file *file;
    uint64_t record_bytes_max;
    struct blocks *blocks;
    struct resume_points *resume_points;
    struct tables *tables;
    bool doubts_damage; /* so tolerates none, and leaves no trace of it */

    struct shard_length reached; /* `records` is the next to be read */
    char *breakage;              /* why that is the end, if it is early */
    uint64_t inflated_bytes;
    bool met_damage; /* to the bytes, and not just a record that does not fit the program */

    struct record_reader *reader;
    struct table *table; /* in place of a reader; see table_scan.h */
    struct decoder *decoder;
    uint64_t since_waypoint, flaw_count;

    /* Of the block being read. */
    struct flaws flaws;
    bool is_cheap; /* to read again */
};

/* Notes the damage. False if the scan must end with it, whatever the job tolerates. */
static inline bool scan_believes_damage(struct scan *scan)
{
    scan->met_damage = true;
    return !scan->doubts_damage;
}

/* Moves to the best place at or before `record`. */
MUST_USE enum status scan_seek(struct scan *scan, uint64_t record, struct error *err);

/* False if the next block would have to wait for a store. */
bool scan_await(struct scan *scan, int64_t deadline_ms);

/* Reads one block. It is decoded and stored if it may hold `record`, or the job's other reads will
 * want it; otherwise it is only checked. Even on failure, the caller releases *held if set. */
MUST_USE enum status scan_block(struct scan *scan, uint64_t record, const struct block **held,
                                struct error *err);

/* Leaves a resume point, unless the scan failed or reached the end. */
void scan_finish(struct scan *scan);
