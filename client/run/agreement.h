/* agreement.h: how a rank checks itself against the others of its run, through a store in which the
 * first value given for a key stays. Nobody waits for anybody, and every step may be repeated. */
#pragma once

#include "common/base/error.h"
#include "common/order/run_store.h"
#include "common/storage/manifest.h"

struct agreement_store {
    /* As run_store_share. */
    enum status (*share)(void *context, const char *key, const char *value,
                         char stored[RUN_TEXT_BYTES], struct error *err);
    void *context;
};

/* Replaces *listing with the one that the first rank gave under that key. */
MUST_USE enum status agreement_on_listing(const struct agreement_store *store, const char *key,
                                          struct listing_id *listing, struct error *err);

struct agreement_rank {
    uint32_t rank, world_size;
    /* How many processes may be each rank, as under tensor parallelism, where a run has more
     * processes than ranks. Each such copy of the ranks may be a job of its own. */
    uint32_t copies;
    const char *process; /* "process 71 on node3" */
    const char *data;
    /* Lines such as "seed 7". All ranks must have the same. */
    const char *settings, *start;
    const char *slot; /* which of the run's readers this is: the same short text on every rank */
};

/* STATUS_INVALID names the difference, which is also left as the run's failure. */
MUST_USE enum status agreement_on_settings(const struct agreement_store *store,
                                           const struct agreement_rank *own, struct error *err);
