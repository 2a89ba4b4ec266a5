/* remote.h: files in any store, by URL. Calls block, ask again after passing faults, and may come
 * from any thread. Errors name the URL. store.h says what each operation promises. */
#pragma once

#include "common/storage/remote/store.h"

/* `text` without a leading file://, or NULL if it is another kind of URL. */
const char *remote_local_path(const char *text);

/* Whether `text` is a URL other than file:///PATH, of a known scheme or not. */
static inline bool remote_is_url(const char *text)
{
    return !remote_local_path(text);
}

/* Refuses a malformed URL or an unknown scheme, without the network. Unless `plain` is NULL it gets
 * the URL's plain form, which the caller frees. */
MUST_USE enum status remote_check(const char *url, char **plain, struct error *err);

MUST_USE enum status remote_examine(const char *url, struct store_object *out, struct error *err);
MUST_USE enum status remote_list(const char *folder, const char *prefix, store_visit *visit,
                                 void *context, struct error *err);

/* Reads the whole range, which lies inside `object`, resuming after cuts. */
MUST_USE enum status remote_read(const char *url, const struct store_object *object,
                                 uint64_t offset, void *buffer, size_t size, struct error *err);

MUST_USE enum status remote_upload(const char *local_path, const char *url, struct error *err);
MUST_USE enum status remote_remove(const char *url, struct error *err);
