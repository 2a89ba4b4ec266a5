/* data_argument.h: DATA as users write it: a file, a folder, a glob or @list, by path or URL. */
#pragma once

#include "common/base/error.h"
#include "common/base/string_list.h"

/* Adds absolute patterns for manifest_list. A list is read here, on the caller's host; the data
 * itself need not be visible from it. */
MUST_USE enum status data_argument_patterns(const char *argument, struct string_list *patterns,
                                            struct error *err);

/* Adds the existing folders or files that a daemon needs as --data_root to read those patterns on
 * this host, the targets of symlinks among their files included. For a URL it is the part before
 * any glob, and the store is not asked. */
MUST_USE enum status data_argument_roots(const char *argument, struct string_list *roots,
                                         struct error *err);
/* Drops the roots that others cover. If more than `files_max` are left, files give way to their
 * folders, and what is in a hidden folder below a root to that folder. */
void data_argument_fold_roots(struct string_list *roots, size_t files_max);
