/* divisor.h: the default of --divisor, once the data and the checkpoint are known. Whole numbers
 * are pixels, but floats have been scaled by whoever wrote them. No I/O. */
#pragma once

#include "trainer/setup/binding.h"

/* Picks the default for the first data set, unless a checkpoint has. */
void divisor_settle(struct settings *settings, const struct binding *binding);

/* Refuses images of the other kind than the default was picked for. `binding` is NULL if the flags
 * alone describe them. */
MUST_USE enum status divisor_check(const struct settings *settings, const struct binding *binding,
                                   struct error *err);

/* Stored runs on floats may have been divided by 255 by default, and must go on so. True if it has
 * changed the settings. */
bool divisor_keep_stored(struct settings *settings, const json_t *recipe);
