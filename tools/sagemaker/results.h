/* results.h: what a job leaves for SageMaker to collect. Calls block. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* All hosts' model folders are merged, so no name may be in two. The lead has every rank's file
 * among its checkpoints and moves them to `model`; the other hosts drop their copies. */
MUST_USE enum status results_gather_rank_files(const char *checkpoints, const char *model,
                                               bool leads, struct error *err);

/* Writes OUTPUT/failure, unless there is one. */
void results_write_failure(const char *output, const char *reason);
