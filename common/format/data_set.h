/* data_set.h: lists a job's files, and refuses folders and globs that hold less or more than one
 * whole data set. docs/data.md states the rules. */
#pragma once

#include "common/storage/manifest.h"

/* As manifest_list, with each file under one name. */
MUST_USE enum status data_set_list(const struct string_list *patterns,
                                   const struct data_roots *roots, struct manifest *out,
                                   struct error *err);

/* The same, but a file that was never written is left out, and its error is added to *unwritten.
 * With NULL it is refused. */
MUST_USE enum status data_set_list_written(const struct string_list *patterns,
                                           const struct data_roots *roots,
                                           struct string_list *unwritten, struct manifest *out,
                                           struct error *err);
