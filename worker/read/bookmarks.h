/* bookmarks.h: where blocks of large records start in plain local files. Such a block costs little
 * to read again, so a shuffle window of photographs need not fit in memory. The least recently put
 * are forgotten first. Thread-safe. */
#pragma once

#include "worker/read/restarts.h"

struct bookmark {
    struct restart start;
    uint64_t rows;
};

struct bookmarks;

struct bookmarks *bookmarks_create(uint64_t bytes_max);
void bookmarks_destroy(struct bookmarks *bookmarks);

/* Takes over the mark. */
void bookmarks_put(struct bookmarks *bookmarks, const struct bookmark *bookmark);
/* Removes that of the block around `record`, for the caller to use and then put back. */
bool bookmarks_take(struct bookmarks *bookmarks, struct shard_id shard, uint64_t record,
                    struct bookmark *out);
bool bookmarks_have(struct bookmarks *bookmarks, struct shard_id shard, uint64_t record);
