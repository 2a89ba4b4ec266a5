#include "worker/memory_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/base/log.h"
#include "common/base/memory_limit.h"
#include "common/base/minmax.h"
#include "common/format/record_reader.h"
#include "common/storage/ahead/read_ahead.h"
#include "worker/tensorflow/stages/stage.h"

#define MIB ((uint64_t)1 << 20)

enum {
    CACHE_MB = 1024,
    WINDOW_MB = 512,
    /* Resume points take 3/16 as much as the windows, and HDF5's chunks as much. */
    ALL_BUDGETS_MB = CACHE_MB + 2 * WINDOW_MB + 3 * WINDOW_MB / 16 + READ_AHEAD_MB,
    BUDGETS_PERCENT = 70, /* the rest is for reads in hand, and what malloc wastes */
    BUDGET_MB_LEAST = 8,
    IDLE_MB = 32,
    STACKS_MB = 48, /* of gRPC's threads and the stores', which only an rlimit counts */
    MB_PER_THREAD = 64,
    PIPELINE_STACK_SHARE = 32,
    RECORD_COPIES = 6, /* at worst, from the inflater to the socket */
    PROBE_MB = 32,
};

static uint64_t given_or(int64_t given_mb, uint64_t fitted_mb)
{
    return MIB * (given_mb == WORKER_SETTING_FITTED ? fitted_mb : (uint64_t)given_mb);
}

static uint64_t less(uint64_t mb, uint64_t taken_mb)
{
    return max_u64(mb - min_u64(mb, taken_mb), BUDGET_MB_LEAST);
}

static uint64_t scaled(uint64_t full_mb, uint64_t usable_mb)
{
    uint64_t budgets_mb = min_u64(usable_mb * BUDGETS_PERCENT / 100, ALL_BUDGETS_MB);
    return max_u64(full_mb * budgets_mb / ALL_BUDGETS_MB, BUDGET_MB_LEAST);
}

struct memory_plan memory_plan_make(const struct worker_settings *settings, uint64_t shared,
                                    uint64_t mappable, int cores)
{
    uint64_t total_mb =
        min_u64(given_or(settings->memory_mb, shared / MIB) / MIB, less(mappable / MIB, STACKS_MB));
    uint64_t usable_mb = less(total_mb, IDLE_MB);
    uint64_t cache_mb = scaled(CACHE_MB, usable_mb), window_mb = scaled(WINDOW_MB, usable_mb);
    struct memory_plan plan = {
        .total = total_mb * MIB,
        .cache = given_or(settings->cache_mb, cache_mb),
        .windows = given_or(settings->window_mb, window_mb),
        .read_ahead = scaled(READ_AHEAD_MB, usable_mb) * MIB,
        .record = given_or(settings->max_record_mb,
                           min_u64(RECORD_MB_MAX_DEFAULT, usable_mb / RECORD_COPIES)),
        .pipeline = given_or(settings->pipeline_mb,
                             min_u64(total_mb / 2, less(usable_mb * 3 / 4, cache_mb))),
        .pipeline_stack =
            min_u64(STAGE_STACK_BYTES,
                    max_u64(mappable / MIB / PIPELINE_STACK_SHARE, BUDGET_MB_LEAST) * MIB),
        .threads = (int)(settings->threads != WORKER_SETTING_FITTED
                             ? (uint64_t)settings->threads
                             : min_u64((uint64_t)cores, 1 + usable_mb / MB_PER_THREAD)),
    };
    plan.per_thread = usable_mb * MIB / 8 / (uint64_t)plan.threads;
    return plan;
}

static char advice[512];

/* gRPC and the other libraries abort in their own ways, so this is the one place that sees all. */
static void on_abort(int number)
{
    bool refused = errno == ENOMEM || mmap(NULL, PROBE_MB * MIB, PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
    if (refused)
        log_error("%s", advice); // NOLINT(bugprone-signal-handler): it allocates nothing
    raise(number);
}

void memory_plan_announce(const struct memory_plan *plan)
{
    char budgets[256];
    snprintf(budgets, sizeof budgets,
             "--cache_mb %" PRIu64 ", --window_mb %" PRIu64 ", --pipeline_mb %" PRIu64
             ", --max_record_mb %" PRIu64 " and --threads %d",
             plan->cache / MIB, plan->windows / MIB, plan->pipeline / MIB, plan->record / MIB,
             plan->threads);
    if (plan->cache + plan->windows > plan->total)
        log_warning("%s do not fit in the worker's %" PRIu64 " MiB of memory", budgets,
                    plan->total / MIB);
    else
        log_info("%" PRIu64 " MiB of memory, with %s", plan->total / MIB, budgets);
    snprintf(
        advice, sizeof advice,
        "the worker ran out of memory with %s; lower those, or set a --memory_mb below %" PRIu64
        " for them to fit, or give it more",
        budgets, plan->total / MIB);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort, .sa_flags = SA_RESETHAND}, NULL);
}
