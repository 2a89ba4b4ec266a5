/* shards.h: the little that a worker remembers of each shard, and whose turn it is to inflate it.
 * Thread-safe. */
#pragma once

#include "common/format/format.h"
#include "common/order/order.h"
#include "worker/read/blocks.h"
#include "worker/read/copy_check.h"
#include "worker/read/shard_id.h"
#include "worker/read/source_check.h"

struct shard_facts {
    const struct format *format; /* NULL until it is known */
    struct shard_length length;
    const char *truncation; /* why it ends early, or NULL; holds while the shard is open */
    uint64_t blocks_read;   /* so far, by any read */
};

struct shards;
struct shard;

/* Remembers the shards that are open, and the last `idle_max` others. */
struct shards *shards_create(size_t idle_max);
void shards_destroy(struct shards *shards);

struct shard *shard_open(struct shards *shards, struct shard_id id);
void shard_close(struct shard *shard);

struct shard_facts shard_facts(struct shard *shard);
/* After each block that is read. Copies the truncation. */
void shard_note_progress(struct shard *shard, struct shard_length reached, const char *truncation);
void shard_note_format(struct shard *shard, const struct format *format);
/* Counts how often a pass has had to open the shard's table. The caller holds the claim. */
uint64_t shard_note_opening(struct shard *shard, struct pass pass);
/* For copy_check.h, by whoever holds the claim. */
struct copy_proof *shard_copy_proof(struct shard *shard);
struct source_check *shard_source_check(struct shard *shard);

/* A store's bytes may be spoilt on their way, so a shard that seems damaged is read again, as a
 * variant of itself. This gives the attempt to use, or 0 for the shard itself. What one attempt
 * has found does not hold for a reader that started later. */
uint64_t shard_attempt(struct shard *shard, int64_t reader_started_ms);
void shard_note_damage(struct shard *shard, uint64_t attempt, int64_t now_ms);

/* One thread inflates a shard at a time; the others wait for its blocks instead of repeating its
 * work. False if the turn has not come by the deadline, on clock_now_ms's clock. */
bool shard_claim(struct shard *shard, int64_t deadline_ms);
void shard_unclaim(struct shard *shard);
