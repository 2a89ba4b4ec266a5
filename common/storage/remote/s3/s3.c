#include "common/storage/remote/s3/s3.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/remote/s3/call.h"
#include "common/storage/remote/s3/listing.h"
#include "common/storage/remote/s3/object.h"
#include "common/storage/remote/s3/upload.h"

static enum status describe(const struct call *call, struct store_object *out, uint64_t *offset,
                            struct error *err)
{
    if (!object_from_reply(&call->reply, out, offset))
        return error_set(err, STATUS_IO, "%s: the server did not give the object's size",
                         call->url->text);
    return STATUS_OK;
}

/* Asks for one byte, since the refusal of a HEAD has no body to give its cause. */
static enum status examine_object(const struct url *url, struct store_object *out,
                                  struct error *err)
{
    uint8_t byte;
    struct call call = {.method = "GET",
                        .url = url,
                        .headers = {"Range: bytes=0-0"},
                        .buffer = &byte,
                        .buffer_size = 1};
    enum status st = call_retrying(&call, err);
    if (call.reply.code == 416) { /* it is empty */
        call_free(&call);
        call = (struct call){.method = "HEAD", .url = url};
        st = call_retrying(&call, err);
    }
    uint64_t offset;
    if (st == STATUS_OK)
        st = describe(&call, out, &offset, err);
    call_free(&call);
    return st;
}

/* Some tools mark a folder with an empty object of its name. A role may read and not list. */
static enum status see_past_marker(const struct url *url, struct store_object *out,
                                   struct error *err)
{
    enum status st = listing_check_folder(url, err);
    if (st == STATUS_OK)
        *out = (struct store_object){.is_folder = true};
    return st == STATUS_NOT_FOUND || st == STATUS_DENIED ? STATUS_OK : st;
}

static enum status examine(const struct url *url, struct store_object *out, struct error *err)
{
    enum status as_object = *url->path ? examine_object(url, out, err) : STATUS_NOT_FOUND;
    if (as_object == STATUS_OK && out->size == 0)
        return see_past_marker(url, out, err);
    /* Under a policy that allows only some prefixes, a key that is not there is "denied". */
    if (as_object != STATUS_NOT_FOUND && as_object != STATUS_DENIED)
        return as_object;
    struct error second;
    enum status as_folder = listing_check_folder(url, as_object == STATUS_DENIED ? &second : err);
    if (as_folder != STATUS_OK)
        return as_object == STATUS_DENIED ? as_object : as_folder;
    *out = (struct store_object){.is_folder = true};
    return STATUS_OK;
}

/* Not every server honours If-Match or Range, so the reply has to show that it did. */
static enum status check_range(const struct call *call, const struct store_object *object,
                               uint64_t offset, struct error *err)
{
    struct store_object found;
    uint64_t start;
    enum status st = describe(call, &found, &start, err);
    if (st != STATUS_OK)
        return st;
    bool same = *object->version && *found.version ? strcmp(object->version, found.version) == 0
                                                   : object->mtime_ns == found.mtime_ns;
    if (!same || found.size != object->size)
        return error_set(err, STATUS_CHANGED, "%s: the object was replaced while it was in use",
                         call->url->text);
    if (start != offset)
        return error_set(err, STATUS_IO, "%s: the server did not send the range asked for",
                         call->url->text);
    return STATUS_OK;
}

static enum status read_range(const struct url *url, const struct store_object *object,
                              uint64_t offset, void *buffer, size_t size, size_t *got,
                              struct error *err)
{
    char *range = alloc_format("Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    char *match = *object->version ? alloc_format("If-Match: \"%s\"", object->version) : NULL;
    struct call call = {.method = "GET",
                        .url = url,
                        .headers = {range, match},
                        .buffer = buffer,
                        .buffer_size = size};
    enum status st = call_once(&call, err);
    *got = 0;
    if (st == STATUS_OK || call.reply.buffered) {
        enum status checked = check_range(&call, object, offset, err);
        if (checked == STATUS_OK)
            *got = call.reply.buffered;
        else
            st = checked;
    }
    if (st == STATUS_OK && *got < size)
        st = error_set(err, STATUS_UNAVAILABLE, "%s: the reply was cut short", url->text);
    call_free(&call);
    free(match);
    free(range);
    return st;
}

static enum status remove_object(const struct url *url, struct error *err)
{
    /* Without a key, this request would remove the bucket. */
    if (!*url->path)
        return error_set(err, STATUS_INVALID, "%s: a bucket is not a file", url->text);
    struct call call = {.method = "DELETE", .url = url};
    enum status st = call_retrying(&call, err);
    if (call_failed_with(&call, "NoSuchKey"))
        st = STATUS_OK;
    call_free(&call);
    return st;
}

const struct store s3_store = {
    .examine = examine,
    .list = listing_visit,
    .read = read_range,
    .upload = upload_to_s3,
    .remove = remove_object,
};
