/* trial_history.h: MODEL_TRIAL_history.json, in mpi_learn's layout. It goes in the working
 * directory. These calls do nothing unless the run is a trial. */
#pragma once

#include "trainer/report/history.h"
#include "trainer/settings/settings.h"

/* Shows, before training, that the file can be written. */
MUST_USE enum status trial_history_prepare(const struct settings *settings, struct error *err);
MUST_USE enum status trial_history_save(const struct settings *settings,
                                        const struct history *history, struct error *err);
/* Whether the file that is there was written after one of these epochs. */
bool trial_history_is_of(const struct settings *settings, const struct history *history);
