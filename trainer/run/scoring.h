/* scoring.h: --evaluate and --predict, which run a checkpoint over records in file order.
 * They only read --model_dir, so they can run beside the trainer that writes there. */
#pragma once

#include "trainer/ranks/ranks.h"
#include "trainer/settings/settings.h"

/* Every rank calls it, and gets the same result. Afterwards the settings are fit only to free. */
MUST_USE enum status scoring_run(struct settings *settings, const struct ranks *ranks,
                                 struct error *err);
