/* manifest.h: the files that a job's patterns name, sorted by the bytes of their paths. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/string_list.h"
#include "common/storage/data_roots.h"
#include "common/storage/file.h"

enum {
    MANIFEST_FILES_MAX = 1000000
};

struct manifest_file {
    char *path;
    struct file_info info;
};

/* Owns its files and their paths, all from malloc. Zeroed, it is empty. */
struct manifest {
    struct manifest_file *files;
    size_t count;
};

/* What a run remembers of its manifest; see fingerprint.h. With no files, it stands for none. */
struct listing_id {
    uint64_t fingerprint;
    uint32_t files, version;
};

static inline bool listing_id_equal(struct listing_id a, struct listing_id b)
{
    return a.fingerprint == b.fingerprint && a.files == b.files && a.version == b.version;
}

/* Each pattern is an absolute file, folder or glob, and must match a file. A path is listed once.
 * Unless `globs` is NULL it gets pattern_glob_for each file, in an array that the caller frees. */
MUST_USE enum status manifest_list(const struct string_list *patterns,
                                   const struct data_roots *roots, bool is_tolerant,
                                   struct manifest *out, const char ***globs, struct error *err);
struct manifest manifest_copy(const struct manifest *manifest);
/* Of the paths that lead to one local file, keeps the first that is no symlink, or else the first.
 */
void manifest_drop_aliases(struct manifest *manifest);
void manifest_free(struct manifest *manifest);
