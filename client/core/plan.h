/* plan.h: which records one rank needs, a run of steps at a time, and which lengths it must learn
 * to know that. Pure. */
#pragma once

#include "common/order/order.h"
#include "common/order/position.h"
#include "common/storage/manifest.h"

struct plan_settings {
    struct position_job job;
    const struct manifest *manifest; /* borrowed */
    uint32_t batch_size, rank, world_size;
    uint64_t epochs; /* 0 for no end */
};

/* Consecutive steps of one epoch; none, if all that is left of it is its end. */
struct plan_run {
    uint64_t epoch;
    uint64_t first, records; /* places in the epoch, over all ranks */
    bool ends_epoch;
    struct record_address *addresses; /* this rank's, in order; the caller frees them */
    size_t count;
};

enum plan_outcome {
    PLAN_READY,
    PLAN_BLOCKED, /* on the length of plan_blocking_shard */
    PLAN_FINISHED,
};

#define PLAN_KEEP_NOTHING UINT64_MAX

/* A length to ask for: does the shard have `count_to` records? Finding out means inflating, so the
 * worker should keep those from `keep_from` on, which some rank will read. */
struct plan_need {
    uint32_t shard;
    uint64_t count_to, keep_from;
};

struct plan;

struct plan *plan_create(const struct plan_settings *settings);
void plan_destroy(struct plan *plan);

/* At most one of these, before the first run. */
void plan_start_at_step(struct plan *plan, uint64_t step);
MUST_USE enum status plan_start_at_position(struct plan *plan, const struct position *position,
                                            struct error *err);
/* Whether lengths are still being learnt only to find the start. */
bool plan_is_seeking(const struct plan *plan);

/* Fails if it contradicts what is known. */
MUST_USE enum status plan_learn(struct plan *plan, uint32_t shard, struct shard_length length,
                                struct error *err);
struct shard_length plan_length(const struct plan *plan, uint32_t shard);
/* The epoch's records: a guess from the files' sizes, or 0, unless it returns true. */
bool plan_total(const struct plan *plan, uint64_t *records);
/* No record of the shard before this one is needed in that epoch, by any rank. */
uint64_t plan_floor(const struct plan *plan, uint64_t epoch, uint32_t shard);

/* Plans `steps` steps, or those left in the epoch. With `fewer_will_do`, as many as can be. */
enum plan_outcome plan_next(struct plan *plan, uint64_t steps, bool fewer_will_do,
                            struct plan_run *run);
uint32_t plan_blocking_shard(const struct plan *plan);
/* The epoch of the next run. */
uint64_t plan_epoch(const struct plan *plan);

/* Lists up to `most` lengths that the next `steps` steps will probably need, soonest first, so
 * that they can be asked for together. The blocking one is always among them. */
size_t plan_probe_lengths(struct plan *plan, uint64_t steps, struct plan_need *needs, size_t most);

/* For a place that has been planned, and is not before the last one asked for. */
size_t plan_position(struct plan *plan, uint64_t epoch, uint64_t consumed,
                     uint8_t out[POSITION_BYTES_MAX]);
