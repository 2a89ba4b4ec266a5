/* epoch_log.h: what rank 0 tells of training: a line on stdout for each epoch, and curves. */
#pragma once

#include "trainer/report/history.h"

struct epoch_log;

/* `so_far` is the tally of the epoch that a resumed run goes on with. */
MUST_USE enum status epoch_log_open(const char *folder, uint64_t step, const struct tally *so_far,
                                    struct epoch_log **out, struct error *err);
void epoch_log_close(struct epoch_log *epoch_log);

/* Told the epoch's tally often, it adds a point to the curves now and then. */
MUST_USE enum status epoch_log_progress(struct epoch_log *epoch_log, uint64_t step,
                                        const struct tally *tally, struct error *err);
MUST_USE enum status epoch_log_epoch(struct epoch_log *epoch_log, const char *title, uint64_t step,
                                     const struct epoch_result *result, struct error *err);

/* Prints the last epoch's validation score, if it has one. */
MUST_USE enum status epoch_log_conclude(const struct history *history, struct error *err);
