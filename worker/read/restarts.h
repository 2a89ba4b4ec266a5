/* restarts.h: places in shards from which inflating can go on, since gzip cannot seek.
 * The least recently left are forgotten first. Thread-safe. */
#pragma once

#include "common/format/record_reader.h"
#include "worker/read/shard_id.h"

struct restart {
    struct shard_id shard;
    uint64_t record;         /* the next one to be read; always the first of a block */
    uint64_t since_waypoint; /* bytes read since the last one; 0 makes this a waypoint */
    uint64_t flaw_count;     /* bad records before it */
    struct record_mark *mark;
};

struct restarts;

struct restarts *restarts_create(uint64_t bytes_max);
void restarts_destroy(struct restarts *restarts);

/* Takes over the mark. */
void restarts_put(struct restarts *restarts, const struct restart *restart);
/* Removes the shard's last restart point from record `least` to `most`, for the caller to use and
 * then put back or destroy. */
bool restarts_take(struct restarts *restarts, struct shard_id shard, uint64_t least, uint64_t most,
                   struct restart *out);
