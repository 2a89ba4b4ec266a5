/* store.h: what a URL scheme implements. Calls block, and come from many threads at once.
 * Errors name the URL and the cause, and never a secret. Each operation but `read` asks again by
 * itself after a passing fault (see retry.h). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/storage/remote/url.h"

enum {
    STORE_VERSION_BYTES = 128
};

/* `examine` and `list` give the same values for the same file, so round times to what both know. */
struct store_object {
    bool is_folder; /* then the rest is zero */
    uint64_t size;
    int64_t mtime_ns;
    char version[STORE_VERSION_BYTES]; /* such as an ETag; may be empty */
};

/* `name` has no slash. Any status but STATUS_OK ends the listing, and is its result. */
typedef enum status store_visit(void *context, const char *name, const struct store_object *object,
                                struct error *err);

struct store {
    /* A file, or else a folder (in a bucket: a prefix of some key), or else STATUS_NOT_FOUND. */
    enum status (*examine)(const struct url *url, struct store_object *out, struct error *err);

    /* Visits once each file and subfolder directly in `folder` whose name starts with `prefix`
     * ("" for all). A missing folder may be STATUS_NOT_FOUND or have no entries. */
    enum status (*list)(const struct url *folder, const char *prefix, store_visit *visit,
                        void *context, struct error *err);

    /* One attempt at a range that is not empty and lies inside `object`. STATUS_CHANGED if the file
     * is no longer that object. *got counts the good bytes after a failure too: the caller resumes
     * from there if the status is STATUS_UNAVAILABLE or STATUS_TIMEOUT. */
    enum status (*read)(const struct url *url, const struct store_object *object, uint64_t offset,
                        void *buffer, size_t size, size_t *got, struct error *err);

    /* The file appears whole, replacing any other and with the folders above it, or not at all. */
    enum status (*upload)(const char *local_path, const struct url *url, struct error *err);

    /* Removes one file. A missing one is no error. */
    enum status (*remove)(const struct url *url, struct error *err);
};

/* STATUS_INVALID, naming the scheme and those that there are, if it has no store. */
MUST_USE enum status store_find(const struct url *url, const struct store **out, struct error *err);
