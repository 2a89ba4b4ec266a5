/* master.h: rank 0 in Downpour and elastic averaging: it takes in the workers' updates. */
#pragma once

#include "trainer/setup/rank_context.h"

/* What the master tells of an epoch. It starts with what earlier runs came to. */
struct master_report {
    const char *title;
    uint64_t steps; /* it gains those of the worker that has taken most */
    struct tally tally;
    struct metrics *workers; /* the caller's, with room for each */

    /* Called a few times a second, with `steps` and `tally` up to date. A failure ends the epoch.
     */
    enum status (*listener)(void *context, const struct master_report *report, struct error *err);
    void *context;
};

/* Returns once every worker has finished the epoch. If one fails, or this rank does, it tells the
 * others to stop; only its own failure is returned. `weights` is the host's copy of the back
 * end's, and is kept up to date. Elastic averaging changes that copy alone. */
MUST_USE enum status master_serve(const struct rank_context *context, float *weights,
                                  struct master_report *report, struct error *err);
