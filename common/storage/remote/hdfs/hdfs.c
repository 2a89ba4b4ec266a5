#include "common/storage/remote/hdfs/hdfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/unique.h"
#include "common/storage/remote/hdfs/webhdfs.h"
#include "common/storage/remote/retry.h"

#define BY_NUMBER ".reserved/.inodes/"

enum {
    NS_PER_MS = 1000000
};

static enum status ask_retrying(struct webhdfs_call call, json_t **json, struct error *err)
{
    struct retry retry = {0};
    enum status st;
    do
        st = webhdfs_ask(&call, json, err);
    while (retry_again(&retry, &st, err));
    return st;
}

static enum status naming(const struct url *url, enum status st, struct error *err)
{
    return st == STATUS_OK ? st : error_wrap(err, "%s", url->text);
}

/* The version is the file's number, which no file that replaces it will have. */
static enum status decode_status(const json_t *status, struct store_object *out, struct error *err)
{
    const char *type = json_string_value(json_object_get(status, "type"));
    const json_t *length = json_object_get(status, "length");
    json_int_t mtime_ms = json_integer_value(json_object_get(status, "modificationTime"));
    if (!type || !json_is_integer(length) || json_integer_value(length) < 0 || mtime_ms < 0 ||
        mtime_ms > INT64_MAX / NS_PER_MS)
        return error_set(err, STATUS_IO, "the server's reply is not a WebHDFS file status");
    *out = (struct store_object){.is_folder = strcmp(type, "DIRECTORY") == 0};
    if (out->is_folder)
        return STATUS_OK;
    out->size = (uint64_t)json_integer_value(length);
    out->mtime_ns = mtime_ms * NS_PER_MS;
    snprintf(out->version, sizeof out->version, "%lld",
             json_integer_value(json_object_get(status, "fileId")));
    return STATUS_OK;
}

static bool same_file(const struct store_object *a, const struct store_object *b)
{
    return a->size == b->size && a->mtime_ns == b->mtime_ns && strcmp(a->version, b->version) == 0;
}

static enum status examine_path(const struct url *cluster, const char *path,
                                struct store_object *out, struct error *err)
{
    json_t *json = NULL;
    struct webhdfs_call call = {cluster, "GET", path, "GETFILESTATUS"};
    enum status st = ask_retrying(call, &json, err);
    if (st == STATUS_OK)
        st = decode_status(json_object_get(json, "FileStatus"), out, err);
    json_decref(json);
    return st;
}

static enum status hdfs_examine(const struct url *url, struct store_object *out, struct error *err)
{
    return naming(url, examine_path(url, url->path, out, err), err);
}

struct listing {
    const struct url *folder;
    const char *prefix;
    store_visit *visit;
    void *context;
    char *last; /* the last name seen, or NULL */
    bool more;
};

static enum status fetch_page(const struct listing *listing, json_t **json, struct error *err)
{
    char *after = url_encode(listing->last ? listing->last : "", false);
    char *op = alloc_format("LISTSTATUS_BATCH%s%s", *after ? "&startAfter=" : "", after);
    struct webhdfs_call call = {listing->folder, "GET", listing->folder->path, op};
    enum status st = ask_retrying(call, json, err);
    /* Before Hadoop 2.8 there are no batches. */
    if (st == STATUS_INVALID && !listing->last) {
        call.op = "LISTSTATUS";
        st = ask_retrying(call, json, err);
    }
    free(op);
    free(after);
    return naming(listing->folder, st, err);
}

static enum status bad_listing(const struct listing *listing, struct error *err)
{
    return error_set(err, STATUS_IO, "%s: the server's reply is not a WebHDFS listing",
                     listing->folder->text);
}

static enum status visit_page(struct listing *listing, const json_t *json, struct error *err)
{
    const json_t *batch = json_object_get(json, "DirectoryListing");
    const json_t *page = batch ? json_object_get(batch, "partialListing") : json;
    const json_t *entries = json_object_get(json_object_get(page, "FileStatuses"), "FileStatus");
    const char *name = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        struct store_object object;
        name = json_string_value(json_object_get(entry, "pathSuffix"));
        if (!name || strchr(name, '/') || (listing->last && strcmp(name, listing->last) == 0) ||
            decode_status(entry, &object, err) != STATUS_OK)
            return bad_listing(listing, err);
        /* A file lists as itself, with no name. */
        if (!*name || strncmp(name, listing->prefix, strlen(listing->prefix)) != 0)
            continue;
        enum status st = listing->visit(listing->context, name, &object, err);
        if (st != STATUS_OK)
            return st;
    }
    listing->more = json_integer_value(json_object_get(batch, "remainingEntries")) > 0;
    if (!json_is_array(entries) || (listing->more && !name))
        return bad_listing(listing, err);
    free(listing->last);
    listing->last = name ? alloc_string(name) : NULL;
    return STATUS_OK;
}

static enum status hdfs_list(const struct url *folder, const char *prefix, store_visit *visit,
                             void *context, struct error *err)
{
    struct listing listing = {folder, prefix, visit, context, .more = true};
    enum status st = STATUS_OK;
    while (st == STATUS_OK && listing.more) {
        json_t *json = NULL;
        st = fetch_page(&listing, &json, err);
        if (st == STATUS_OK)
            st = visit_page(&listing, json, err);
        json_decref(json);
    }
    free(listing.last);
    return st;
}

static enum status check_unchanged(const struct url *url, const struct store_object *object,
                                   struct error *err)
{
    struct store_object now;
    enum status st = examine_path(url, url->path, &now, err);
    if (st == STATUS_NOT_FOUND || (st == STATUS_OK && !same_file(&now, object)))
        return error_set(err, STATUS_CHANGED, "the file was %s while it was being read",
                         st == STATUS_OK ? "changed" : "removed");
    return st;
}

/* Some data nodes decode a path twice, so one with a % is opened by the file's number. That came
 * from the name node, which must not do the same: it is asked for the number with a digit escaped.
 */
static enum status open_by_number(const struct url *url, const struct store_object *object,
                                  char *path, size_t size, struct error *err)
{
    struct store_object found;
    snprintf(path, size, BY_NUMBER "%%3%s", object->version);
    enum status st = examine_path(url, path, &found, err);
    if (st == STATUS_OK || strcmp(object->version, "0") == 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "a path with '%%' is not supported by this server, which may take it for "
                         "another");
    snprintf(path, size, BY_NUMBER "%s", object->version);
    return st == STATUS_NOT_FOUND ? STATUS_OK : st;
}

/* WebHDFS has no conditional read, so the file is examined afterwards. The attempt that ends a
 * range thereby vouches for the cut ones before it. */
static enum status hdfs_read(const struct url *url, const struct store_object *object,
                             uint64_t offset, void *buffer, size_t size, size_t *got,
                             struct error *err)
{
    char op[80], numbered[sizeof BY_NUMBER "%3" + STORE_VERSION_BYTES];
    bool by_number = strchr(url->path, '%');
    snprintf(op, sizeof op, "OPEN&offset=%" PRIu64 "&length=%zu", offset, size);
    struct webhdfs_call call = {url, "GET", by_number ? numbered : url->path, op};
    struct http_request transfer = {.buffer = buffer, .buffer_size = size};
    *got = 0;
    enum status st =
        by_number ? open_by_number(url, object, numbered, sizeof numbered, err) : STATUS_OK;
    if (st == STATUS_OK)
        st = webhdfs_transfer(&call, transfer, got, err);
    if (*got == size)
        st = STATUS_OK;
    if (st == STATUS_UNAVAILABLE || st == STATUS_TIMEOUT || st == STATUS_STOPPED)
        return naming(url, st, err);

    struct error verdict;
    enum status checked = check_unchanged(url, object, &verdict);
    if (checked == STATUS_CHANGED || (checked != STATUS_OK && st == STATUS_OK)) {
        *got = 0;
        *err = verdict;
        st = checked;
    } else if (st == STATUS_OK && *got < size) {
        st = error_set(err, STATUS_UNAVAILABLE, "the data node's reply was cut short");
    }
    return naming(url, st, err);
}

static enum status create(const struct url *cluster, const char *path,
                          const struct http_file_range *content, struct store_object *made,
                          struct error *err)
{
    unsigned mode;
    if (webhdfs_file_mode(cluster, &mode, err) != STATUS_OK)
        return error_status(err);
    char op[64];
    snprintf(op, sizeof op, "CREATE&overwrite=true&permission=%03o", mode);
    struct webhdfs_call call = {cluster, "PUT", path, op};
    struct retry retry = {0};
    enum status st;
    size_t unused;
    do
        st = webhdfs_transfer(&call, (struct http_request){.body_file = content}, &unused, err);
    while (retry_again(&retry, &st, err));
    if (st == STATUS_OK)
        st = examine_path(cluster, path, made, err);
    if (st == STATUS_OK && made->size != content->size)
        return error_set(err, STATUS_IO, "HDFS kept %" PRIu64 " of the %" PRIu64 " bytes sent",
                         made->size, content->size);
    return st;
}

/* `file` is what `from` names. *refused says that the server answered, and left it there. */
static enum status rename_file(const struct url *cluster, const char *from, const char *to,
                               const struct store_object *file, bool *refused, struct error *err)
{
    char *destination = url_encode(to, true);
    char *op = alloc_format("RENAME&renameoptions=OVERWRITE&destination=/%s", destination);
    json_t *json = NULL;
    enum status st = ask_retrying((struct webhdfs_call){cluster, "PUT", from, op}, &json, err);
    *refused = st == STATUS_OK && json_is_false(json_object_get(json, "boolean"));
    if (*refused)
        st = error_set(err, STATUS_IO, "the server would not rename /%s to /%s", from, to);
    json_decref(json);
    free(op);
    free(destination);
    /* If the first reply was lost, asking again finds the file gone. */
    struct store_object there;
    struct error ignored;
    if ((st == STATUS_NOT_FOUND || st == STATUS_IO) &&
        examine_path(cluster, to, &there, &ignored) == STATUS_OK && same_file(&there, file)) {
        *refused = false;
        return STATUS_OK;
    }
    return st;
}

/* A name beside the URL's that folders and globs pass over. */
static char *hidden_path(const struct url *url, const char *suffix)
{
    const char *slash = strrchr(url->path, '/');
    return alloc_format("%.*s.millrace-%016" PRIx64 ".%s", slash ? (int)(slash + 1 - url->path) : 0,
                        url->path, unique_id(), suffix);
}

static bool discard(const struct url *cluster, const char *path)
{
    struct error ignored;
    return webhdfs_ask(&(struct webhdfs_call){cluster, "DELETE", path, "DELETE"}, NULL, &ignored) ==
           STATUS_OK;
}

/* The old file is set aside, not removed, so that a failure can put it back. */
static enum status swap(const char *draft, const struct store_object *made,
                        const struct store_object *old, const struct url *url, struct error *err)
{
    char *aside = hidden_path(url, "old");
    bool refused;
    struct error ignored;
    enum status st = rename_file(url, url->path, aside, old, &refused, err);
    if (st != STATUS_OK) {
        if (!refused)
            error_append(err, "; the old file may now be /%s", aside);
    } else if ((st = rename_file(url, draft, url->path, made, &refused, err)) == STATUS_OK) {
        if (!discard(url, aside))
            log_warning("%s: its old content may be left behind in /%s", url->text, aside);
    } else if (rename_file(url, aside, url->path, old, &refused, &ignored) != STATUS_OK) {
        error_append(err, "; the old file is now /%s", aside);
    }
    free(aside);
    return st;
}

/* HttpFS ignores `renameoptions`, so it will not rename onto a file. */
static enum status move_into_place(const char *draft, const struct store_object *made,
                                   const struct url *url, struct error *err)
{
    bool refused;
    struct store_object old;
    struct error ignored;
    enum status st = rename_file(url, draft, url->path, made, &refused, err);
    if (refused && examine_path(url, url->path, &old, &ignored) == STATUS_OK && !old.is_folder)
        return swap(draft, made, &old, url, err);
    return st;
}

/* Readers would see a file grow, so it is written under a hidden name and then renamed. */
static enum status upload_content(const struct http_file_range *content, const struct url *url,
                                  struct error *err)
{
    struct store_object object;
    enum status st = examine_path(url, url->path, &object, err);
    if (st == STATUS_OK && object.is_folder)
        return error_set(err, STATUS_INVALID, "it is a folder");
    if (st != STATUS_OK && st != STATUS_NOT_FOUND)
        return st;

    char *draft = hidden_path(url, "partial");
    st = create(url, draft, content, &object, err);
    if (st == STATUS_OK)
        st = move_into_place(draft, &object, url, err);
    if (st != STATUS_OK && !discard(url, draft))
        error_append(err, "; /%s may be left behind", draft);
    free(draft);
    return st;
}

static enum status hdfs_upload(const char *local_path, const struct url *url, struct error *err)
{
    int fd = open(local_path, O_RDONLY | O_CLOEXEC);
    struct stat found;
    enum status st;
    if (fd < 0 || fstat(fd, &found) != 0)
        st = error_from_errno(err, errno, "open %s", local_path);
    else
        st = upload_content(&(struct http_file_range){fd, 0, (uint64_t)found.st_size}, url, err);
    if (fd >= 0)
        close(fd);
    return naming(url, st, err);
}

static enum status hdfs_remove(const struct url *url, struct error *err)
{
    struct webhdfs_call call = {url, "DELETE", url->path, "DELETE&recursive=false"};
    enum status st = ask_retrying(call, NULL, err);
    return st == STATUS_NOT_FOUND ? STATUS_OK : naming(url, st, err);
}

const struct store hdfs_store = {
    .examine = hdfs_examine,
    .list = hdfs_list,
    .read = hdfs_read,
    .upload = hdfs_upload,
    .remove = hdfs_remove,
};
