/* digest.h: hashes of files' content, which are equal for copies. Stored positions depend on their
 * values. Calls block, and may come from any thread. */
#pragma once

#include "common/storage/file.h"

enum {
    /* A sample is the size, and a third of this from each of the start, the middle and the end.
     * The end of a compressed file has a checksum of all of it. */
    DIGEST_SAMPLE_BYTES = 3 * 4096
};

/* What to hash: a range with DIGEST_WHOLE, which may run past the end, or else the sample. */
struct digest_scope {
    enum digest_depth depth;
    uint64_t offset, size;
};

static inline struct digest_scope digest_scope_of(enum digest_depth depth)
{
    return (struct digest_scope){depth, 0, UINT64_MAX};
}

MUST_USE enum status digest_take(struct file *file, struct digest_scope scope, uint64_t *digest,
                                 struct error *err);

/* The same, but the process remembers it for as long as the file keeps its stamp. */
MUST_USE enum status digest_take_once(struct file *file, struct digest_scope scope,
                                      uint64_t *digest, struct error *err);
/* False unless digest_take_once has it. */
bool digest_recall(const char *path, struct file_info stamp, struct digest_scope scope,
                   uint64_t *digest);

/* For a listing that has no digest: whether this is the same file, at most with other attributes.
 */
bool digest_is_needless(const struct file *file, struct file_info listed);
