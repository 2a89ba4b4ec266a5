/* training.h: a training run from end to end: resume or begin, train, and export. */
#pragma once

#include "trainer/ranks/ranks.h"
#include "trainer/settings/settings.h"

/* Every rank calls it, and gets the same result. */
MUST_USE enum status training_run(struct settings *settings, const struct ranks *ranks,
                                  struct error *err);
