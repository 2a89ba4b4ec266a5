/* early_stopping.h: Keras' EarlyStopping on the validation loss. It looks at nothing but the
 * history, which checkpoints hold, so a resumed run stops where an unbroken one would. */
#pragma once

#include "trainer/report/history.h"

/* The first epoch with the lowest validation loss, counting from 1. 0 if none was validated. */
size_t early_stopping_best_epoch(const struct history *history);

/* Whether at least `patience` validated epochs, and at least one, have followed the best. A
 * negative patience never runs out. */
bool early_stopping_is_due(const struct history *history, int64_t patience);
