/* memory_plan.h: divides a worker's memory among its budgets. */
#pragma once

#include <stddef.h>

#include "common/daemon/daemon_flags.h"

/* In bytes. */
struct memory_plan {
    uint64_t total;
    uint64_t cache, windows, read_ahead, record, pipeline;
    uint64_t per_thread; /* for the blocks that one read holds */
    size_t pipeline_stack;
    int threads;
};

/* What the settings give is kept, and the rest is fitted to the limits of memory_limit.h. */
struct memory_plan memory_plan_make(const struct worker_settings *settings, uint64_t shared,
                                    uint64_t mappable, int cores);

/* Logs it, and has the process name the flags if it ever aborts for want of memory. */
void memory_plan_announce(const struct memory_plan *plan);
