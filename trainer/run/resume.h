/* resume.h: whether a run may go on from a checkpoint, and taking it up. */
#pragma once

#include "trainer/setup/rank_context.h"

/* Refuses a checkpoint of another model or other features, or in mid-epoch of another order. Then
 * fills the back end, and *state with a position for this run's order. The data is checked when
 * that position is opened. */
MUST_USE enum status resume_restore(const struct rank_context *context,
                                    const struct checkpoint *checkpoint, struct run_state *state,
                                    struct error *err);

/* Says where the run goes on from, or that it is finished, and which settings have changed. */
void resume_announce(const struct rank_context *context, const struct checkpoint *checkpoint,
                     const char *prefix);

/* Whether the last epoch's validation was of the checkpoint's weights and this run's data. */
bool resume_score_holds(const struct rank_context *context, const struct checkpoint *checkpoint);
