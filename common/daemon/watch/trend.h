/* trend.h: a daemon's rates over its last five minutes, for charts. Pure. Zeroed, it is empty. */
#pragma once

#include "proto/millrace.pb-c.h"

#include "common/daemon/watch/figures.h"

enum {
    TREND_POINTS = 300,
    TREND_STEP_MS = 1000
};

struct trend_point {
    int64_t uptime_ms;
    struct load load;
    double records_taken, wait_share; /* the ranks', which a worker does not know */
};

struct trend {
    struct trend_point points[TREND_POINTS];
    uint64_t added;
};

bool trend_is_due(const struct trend *trend, int64_t uptime_ms);
void trend_add(struct trend *trend, const struct trend_point *point);

/* Sets status->trend, which is one allocation that the caller frees. */
void trend_describe(const struct trend *trend, Millrace__StatusReply *status);
