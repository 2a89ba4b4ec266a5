/* object.h: an object's description, the same from a listing as from headers. */
#pragma once

#include "common/storage/remote/http.h"
#include "common/storage/remote/store.h"

/* False if the size is not a number. `etag` may be NULL. */
bool object_describe(const char *size, int64_t mtime_s, const char *etag, struct store_object *out);

/* From a reply to GET or HEAD. *offset is where its body starts in the object. */
bool object_from_reply(const struct http_reply *reply, struct store_object *out, uint64_t *offset);
