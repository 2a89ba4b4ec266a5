#include "common/storage/remote/remote.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/base/alloc.h"
#include "common/storage/remote/retry.h"

#define FILE_SCHEME "file://"

struct target {
    struct url url;
    const struct store *store;
};

static enum status locate(const char *text, struct target *target, struct error *err)
{
    enum status st = url_parse(text, &target->url, err);
    return st == STATUS_OK ? store_find(&target->url, &target->store, err) : st;
}

static enum status leave(struct target *target, enum status st)
{
    url_free(&target->url);
    return st;
}

const char *remote_local_path(const char *text)
{
    if (strncasecmp(text, FILE_SCHEME "/", strlen(FILE_SCHEME "/")) == 0)
        return text + strlen(FILE_SCHEME);
    return url_has_scheme(text) ? NULL : text;
}

enum status remote_check(const char *url, char **plain, struct error *err)
{
    struct target target;
    enum status st = locate(url, &target, err);
    if (st == STATUS_OK && plain)
        *plain = alloc_string(target.url.text);
    return leave(&target, st);
}

enum status remote_examine(const char *url, struct store_object *out, struct error *err)
{
    struct target target;
    enum status st = locate(url, &target, err);
    *out = (struct store_object){0};
    return leave(&target, st == STATUS_OK ? target.store->examine(&target.url, out, err) : st);
}

enum status remote_list(const char *folder, const char *prefix, store_visit *visit, void *context,
                        struct error *err)
{
    struct target target;
    enum status st = locate(folder, &target, err);
    if (st == STATUS_OK)
        st = target.store->list(&target.url, prefix, visit, context, err);
    return leave(&target, st);
}

enum status remote_read(const char *url, const struct store_object *object, uint64_t offset,
                        void *buffer, size_t size, struct error *err)
{
    struct target target;
    struct retry retry = {0};
    enum status st = locate(url, &target, err);
    for (size_t done = 0; st == STATUS_OK && done < size;) {
        size_t got = 0;
        st = target.store->read(&target.url, object, offset + done, (char *)buffer + done,
                                size - done, &got, err);
        done += got;
        if (got > 0)
            retry = (struct retry){0};
        else if (st == STATUS_OK)
            st = error_set(err, STATUS_UNAVAILABLE, "read %s: nothing came from byte %" PRIu64, url,
                           offset + done);
        bool was_cut = got > 0 && (st == STATUS_UNAVAILABLE || st == STATUS_TIMEOUT);
        if (was_cut || retry_again(&retry, &st, err))
            st = STATUS_OK;
    }
    return leave(&target, st);
}

enum status remote_upload(const char *local_path, const char *url, struct error *err)
{
    struct target target;
    enum status st = locate(url, &target, err);
    return leave(&target,
                 st == STATUS_OK ? target.store->upload(local_path, &target.url, err) : st);
}

enum status remote_remove(const char *url, struct error *err)
{
    struct target target;
    enum status st = locate(url, &target, err);
    return leave(&target, st == STATUS_OK ? target.store->remove(&target.url, err) : st);
}
