/* world.h: one seed's tier and job, and the faults that can befall them. */
#pragma once

#include "tests/sim/dispatcher_node.h"
#include "tests/sim/rank_node.h"
#include "tests/support/random_job.h"

enum {
    WORLD_WORKERS_MAX = 6,
    WORLD_RANKS_MAX = 4,
    WORLD_EPOCHS = 2,
};

struct world {
    struct random_job random_job;
    uint64_t sizes[RANDOM_JOB_SHARDS_MAX];
    struct record_address *addresses[WORLD_EPOCHS];
    struct expected_job job;

    struct dispatcher_node dispatcher;
    struct worker_node workers[WORLD_WORKERS_MAX];
    struct rank_node ranks[WORLD_RANKS_MAX];
    uint32_t rank_count;
};

/* Starts the dispatcher and so many workers, but no rank. */
struct world *world_create(uint64_t seed, uint32_t worker_count);
void world_destroy(struct world *world);

/* Kills any ranks, and starts some other number, with another batch size, from where one was. */
void world_start_ranks(struct world *world);

/* Stops early once every rank has finished. */
void world_run_for(struct world *world, int64_t duration_ms);
bool world_is_finished(const struct world *world);
/* Whether a rank has given up, which it does only when its workers agree. */
bool world_has_failed(const struct world *world);

/* Any node but a dead rank. */
struct node *world_any_node(struct world *world);
/* Ends every fault, and starts the dispatcher and a worker if need be. */
void world_heal(struct world *world);
