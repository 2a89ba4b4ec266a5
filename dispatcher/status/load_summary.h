/* load_summary.h: sums up the meters of a tier's workers and ranks. Pure, and linear in their
 * number. */
#pragma once

#include "dispatcher/core/tier.h"
#include "dispatcher/status/advice.h"

struct job_load {
    double records;                  /* taken each second */
    double mean_wait, greatest_wait; /* shares of the ranks' time */
    uint64_t measured_ranks;
    double measured_wait;             /* the greatest among those */
    const struct reader_report *last; /* the rank furthest behind, or NULL */
};

struct tier_load {
    struct advice_facts facts;
    double records_taken, greatest_wait;
    uint64_t cache_bytes, window_bytes;
};

/* Both point into the tier. */
struct job_load load_summary_of_job(const struct tier_job *job);
struct tier_load load_summary_of_tier(const struct tier *tier);
