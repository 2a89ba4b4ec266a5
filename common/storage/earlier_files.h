/* earlier_files.h: finds the files that a run began with, among those that are there now. A run
 * remembers only their number and a fingerprint, so that its positions stay small. */
#pragma once

#include "common/storage/manifest.h"

typedef bool earlier_files_test(void *context, struct manifest *candidate);

/* Tries the oldest files and the first by name, and then other choices for about a second. On
 * success the caller owns *out. */
bool earlier_files_find(const struct manifest *now, size_t count, earlier_files_test *test,
                        void *context, struct manifest *out);
