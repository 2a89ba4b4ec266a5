/* leases.h: assigns a job's shards to the live workers. Pure.
 * The workers get even shares. Within that a shard stays with the
 * worker that had it last, for any job, so that caches stay warm. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "dispatcher/core/catalog.h"

struct leases {
    uint32_t lanes;    /* workers for each shard: as many as there are for each open one */
    uint32_t *holders; /* [shard * lanes + lane], an index among the workers */
};

/* `worker_keys` ascend. Records each file's `last_holders`. The caller frees holders. */
struct leases leases_assign(struct catalog_file *const *files, uint32_t shard_count,
                            uint32_t open_shards, const uint64_t *worker_keys,
                            uint32_t worker_count);
