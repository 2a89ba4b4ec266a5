/* dispute.h: the workers that have failed one request, and whether that settles it. One worker's
 * trouble is its own, and most trouble passes, so the request goes round the workers, and then
 * round again. Pure. */
#pragma once

#include "client/core/routes.h"

struct dispute;

/* Makes *dispute if it is NULL. `job_was_served` means that its files could once be read. */
void dispute_add_refusal(struct dispute **dispute, const char *worker, const struct error *cause,
                         bool job_was_served, int64_t now_ms);
void dispute_clear(struct dispute **dispute);

/* Whether such a cause is likely to hold for the worker's other reads too. */
bool dispute_blames_worker(enum status status);

/* As routes_choose, but passes over those that have refused. Sets *agreed instead, once the
 * request has failed for good. */
struct route_worker *dispute_choose(struct dispute *dispute, const struct routes *routes,
                                    uint32_t shard, uint32_t lane, int64_t now_ms, bool *agreed);

/* The most telling cause, and who gave it. */
void dispute_describe(const struct dispute *dispute, struct error *out);
