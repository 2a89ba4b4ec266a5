/* read_file.h: what a pipeline may read and for whom, and what the ReadFile op read last. */
#pragma once

#include <limits.h>

#include "common/base/bytes.h"
#include "common/net/caller.h"
#include "common/storage/file.h"

/* Set the first group, and zero the rest. */
struct file_access {
    const struct data_roots *roots;
    uint64_t bytes_max;
    struct caller caller;

    char last_path[PATH_MAX];
    uint64_t last_hash;
};

/* Opens a file under the roots, and logs that. */
MUST_USE enum status file_access_open(const struct file_access *access, const char *path,
                                      struct file **out, struct error *err);

/* If `content` is that of the file read last, puts its path in front of the error. `access` may be
 * NULL. */
void file_access_blame(const struct file_access *access, struct span content, struct error *err);
