/* run.h: one reader's part in a run, which is the processes that were launched together.
 *
 * Ranks meet in their process group's store. Without one they meet both in a file and at the
 * dispatcher, since they may have either in common. Their readers are matched by the order in which
 * each process comes to them. Calls block for a moment; make them on the reader's caller's thread.
 */
#pragma once

#include "client/job/job_spec.h"

struct run;

/* NULL if the reader belongs to no run. Borrows the spec. */
struct run *run_create(const struct job_spec *spec);
void run_destroy(struct run *run);

/* What heartbeats call the run: NULL until this process has been to a dispatcher about it. */
const char *run_name_at_dispatcher(const struct run *run);

/* These two may fail with STATUS_UNAVAILABLE or STATUS_TIMEOUT: try again. */

/* Replaces *listing with that of the rank that came first. */
MUST_USE enum status run_agree_on_listing(struct run *run, struct listing_id *listing,
                                          struct error *err);
/* As millrace_join. */
MUST_USE enum status run_agree_on_settings(struct run *run, struct listing_id listing,
                                           const char *more_settings, const char *start,
                                           struct error *err);

/* Fails if another rank has left word of a disagreement in the run's file. */
MUST_USE enum status run_finish_epoch(struct run *run, struct error *err);

/* Why ranks could not be compared, once, or NULL. It holds until the next call. */
const char *run_take_warning(struct run *run);
