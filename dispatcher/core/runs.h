/* runs.h: the runs whose ranks compare notes through this dispatcher; see client/run/run.h.
 * Forgetting one costs only those checks. Pure; the caller serializes calls. */
#pragma once

#include "common/base/error.h"
#include "common/order/run_store.h"

enum {
    RUNS_MAX = 1024,
    RUNS_BYTES_MAX = 256 << 20,
    RUNS_SILENCE_MS = 4000, /* after which a reader that did not take leave counts as gone */
};

struct runs;

struct runs *runs_create(void);
void runs_destroy(struct runs *runs);

struct run_caller {
    const char *run;
    uint32_t rank, world_size;
    int64_t started_ms; /* its process, on our clock */
};

/* As run_store_share. STATUS_UNAVAILABLE while it is not known whether the run's earlier processes
 * still live: ask again. */
MUST_USE enum status runs_share(struct runs *runs, int64_t now_ms, const struct run_caller *caller,
                                const char *key, const char *value, const char **stored,
                                struct error *err);

struct run_heartbeat {
    const char *run;
    uint64_t reader;
    bool has_finished_epoch, is_leaving;
};

/* Fails with the run's failure, if it has one. */
MUST_USE enum status runs_heartbeat(struct runs *runs, int64_t now_ms,
                                    const struct run_heartbeat *heartbeat, struct error *err);
