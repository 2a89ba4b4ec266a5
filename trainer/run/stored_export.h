/* stored_export.h: finds the exports of a --model_dir that has checkpoints but no record of them.
 * Equal weights give equal bytes, so it makes them again. Calls block. */
#pragma once

#include "trainer/model_dir/ownership.h"
#include "trainer/settings/settings.h"

/* Follows a refusal by ownership_check, which is in *err and stands unless the checkpoints account
 * for every file. It works in a hidden folder within the local `parent`. */
MUST_USE enum status stored_export_claim(struct ownership *ownership,
                                         const struct settings *settings, const char *parent,
                                         struct error *err);
