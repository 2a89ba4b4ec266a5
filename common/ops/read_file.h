/* read_file.h: what the ReadFile op may read, and what it read last. */
#pragma once

#include <limits.h>

#include "common/base/bytes.h"
#include "common/storage/data_roots.h"

/* Set the first group, and zero the rest. */
struct file_access {
    const struct data_roots *roots;
    uint64_t bytes_max;

    char last_path[PATH_MAX];
    uint64_t last_hash;
};

/* If `content` is that of the file read last, puts its path in front of the error. `access` may be
 * NULL. */
void file_access_blame(const struct file_access *access, struct span content, struct error *err);
