/* data_roots.h: the folders and URLs that a daemon may read under. Read-only once made, so any
 * thread may use it. Wherever roots are taken, NULL allows every path. */
#pragma once

#include "common/base/error.h"
#include "common/base/string_list.h"

struct data_roots;

/* Each path is a folder or a single file. With none: the working directory, and /opt/ml/input
 * where it exists. Fails, naming --data_root, on a local one that does not exist. */
MUST_USE enum status data_roots_create(const struct string_list *paths, struct data_roots **out,
                                       struct error *err);
void data_roots_destroy(struct data_roots *roots);

/* The resolved roots, joined with commas, for logs. */
const char *data_roots_text(const struct data_roots *roots);

/* STATUS_DENIED, naming --data_root, unless `path` lies under a root once its symlinks and `..`
 * are resolved. A URL is judged by its text, name by name, and no store is asked. */
MUST_USE enum status data_roots_check(const struct data_roots *roots, const char *path,
                                      struct error *err);

/* As data_roots_check, and gives the path that was judged, which the caller frees. */
MUST_USE enum status data_roots_resolve(const struct data_roots *roots, const char *path,
                                        char **resolved, struct error *err);
