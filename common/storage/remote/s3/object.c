#include "common/storage/remote/s3/object.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/storage/remote/s3/keys.h"
#include "common/storage/remote/s3/timestamp.h"

static bool read_number(const char *text, char follower, uint64_t *out)
{
    if (!text || !isdigit((unsigned char)*text))
        return false;
    char *end;
    *out = strtoull(text, &end, 10);
    return *end == follower && *out <= INT64_MAX;
}

bool object_describe(const char *size, int64_t mtime_s, const char *etag, struct store_object *out)
{
    *out = (struct store_object){.mtime_ns = mtime_s * 1000000000};
    if (etag && keys_fit_header(etag)) {
        etag += strncmp(etag, "W/", 2) == 0 ? 2 : 0;
        etag += *etag == '"';
        size_t length = strcspn(etag, "\"");
        if (length < sizeof(out->version))
            memcpy(out->version, etag, length);
    }
    return read_number(size, '\0', &out->size);
}

bool object_from_reply(const struct http_reply *reply, struct store_object *out, uint64_t *offset)
{
    const char *size = http_reply_header(reply, "Content-Length");
    *offset = 0;
    if (reply->code == 206) {
        const char *range = http_reply_header(reply, "Content-Range"); /* bytes FIRST-LAST/SIZE */
        const char *first = range ? strchr(range, ' ') : NULL;
        const char *slash = range ? strchr(range, '/') : NULL;
        if (!first || !slash || !read_number(first + 1, '-', offset))
            return false;
        size = slash + 1;
    }
    return object_describe(size, timestamp_from_http(http_reply_header(reply, "Last-Modified")),
                           http_reply_header(reply, "ETag"), out);
}
