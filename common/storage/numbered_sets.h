/* numbered_sets.h: shards whose names say how many there are, such as train-00002-of-00008. */
#pragma once

#include "common/storage/manifest.h"

/* Refuses a set that lacks a shard, and two sets of one name in a folder, where the glob that found
 * them would take every shard. `globs` is as from manifest_list. */
MUST_USE enum status numbered_sets_check(const struct manifest *manifest, const char *const *globs,
                                         struct error *err);
