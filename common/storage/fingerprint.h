/* fingerprint.h: what identifies a data set, wherever it lies. */
#pragma once

#include "common/storage/manifest.h"

/* A hash of the relative names, the sizes and the sampled content of a bounded number of files,
 * so it survives copying the data set. Stored positions depend on its value. */
MUST_USE enum status manifest_fingerprint(const struct manifest *manifest,
                                          const struct data_roots *roots, uint64_t *fingerprint,
                                          struct error *err);
