/* tier_status.h: the state machine's workers, jobs and rates, as a StatusReply. Pure. */
#pragma once

#include "common/daemon/watch/trend.h"
#include "dispatcher/core/tier.h"
#include "dispatcher/tensorflow/job_table.h"

/* Lists up to `most_listed` workers, and as many ranks of each job, or all for 0. `job table` and
 * `trend` may be NULL. The reply borrows strings, and holds until the next event. */
Millrace__StatusReply *tier_status_create(const struct tier *tier,
                                          const struct job_table *job_table, int64_t uptime_ms,
                                          uint32_t most_listed, const struct trend *trend);
void tier_status_destroy(Millrace__StatusReply *status);

struct trend_point tier_status_point(const struct tier *tier, int64_t uptime_ms);
