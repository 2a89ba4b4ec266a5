#include "common/storage/remote/s3/listing.h"

#include <ctype.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/remote/s3/call.h"
#include "common/storage/remote/s3/object.h"
#include "common/storage/remote/s3/timestamp.h"

struct empty_object {
    char *name; /* NULL once it has turned out to mark a folder */
    struct store_object object;
};

struct listing {
    const struct url *folder;
    char *stem; /* of every key in the folder */
    store_visit *visit;
    void *context;
    /* Some tools mark a folder with an empty object of its name, so these are visited last. */
    struct empty_object *empty;
    size_t empty_count, empty_capacity;
};

static char *stem_of(const struct url *folder)
{
    return alloc_format("%s%s", folder->path, *folder->path ? "/" : "");
}

/* `options` are the parameters that sort before "prefix". */
static enum status fetch_page(const struct url *folder, const char *options, const char *prefix,
                              struct call *call, struct error *err)
{
    char *stem = stem_of(folder), *start = alloc_format("%s%s", stem, prefix);
    char *encoded = url_encode(start, false);
    char *query = alloc_format("%s&prefix=%s", options, encoded);
    *call = (struct call){.method = "GET",
                          .url = folder,
                          .to_bucket = true,
                          .query = query,
                          .expect = "ListBucketResult"};
    enum status st = call_retrying(call, err);
    call->query = NULL;
    free(query);
    free(encoded);
    free(start);
    free(stem);
    return st;
}

static bool is_truncated(const struct xml *page)
{
    return strcmp(xml_text(page, "IsTruncated"), "true") == 0;
}

/* S3 encodes keys as a form does, with `+` for a space. */
static void decode(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (in[0] == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            *out++ = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            *out++ = (char)(*in == '+' ? ' ' : *in);
        }
    }
    *out = '\0';
}

static enum status malformed(const struct url *folder, const char *how, struct error *err)
{
    return error_set(err, STATUS_IO, "%s: the server's listing %s", folder->text, how);
}

/* For the folders named "", "." and "..". Markers alone are no loss. */
static enum status check_holds_no_data(const struct url *folder, const char *name,
                                       struct error *err)
{
    struct call call;
    enum status st = fetch_page(folder, "encoding-type=url&list-type=2", name, &call, err);
    bool has_data = is_truncated(&call.xml);
    for (size_t i = 0; i < call.xml.paths.count; i++)
        has_data |= !strcmp(call.xml.paths.items[i], "Contents/Size") &&
                    strcmp(call.xml.texts.items[i], "0") != 0;
    if (st == STATUS_OK && has_data)
        st = error_set(err, STATUS_UNSUPPORTED,
                       "%s: holds keys under %s/%s, which no URL can name; rename them, or name "
                       "the other files by how they start",
                       folder->text, folder->text, name);
    call_free(&call);
    return st;
}

static enum status visit_file(struct listing *listing, const char *name,
                              const struct store_object *object, struct error *err)
{
    if (object->size)
        return listing->visit(listing->context, name, object, err);
    listing->empty = alloc_grow(listing->empty, &listing->empty_capacity, listing->empty_count + 1,
                                sizeof(struct empty_object));
    listing->empty[listing->empty_count++] = (struct empty_object){alloc_string(name), *object};
    return STATUS_OK;
}

/* Keys come sorted, so the search for a marker ends at the first name that sorts before it. */
static enum status visit_folder(struct listing *listing, const char *name, struct error *err)
{
    for (size_t i = listing->empty_count; i-- > 0;) {
        char **held = &listing->empty[i].name;
        int order = *held ? strcmp(*held, name) : 1;
        if (order == 0) {
            free(*held);
            *held = NULL;
        }
        if (order <= 0)
            break;
    }
    return listing->visit(listing->context, name, &(struct store_object){.is_folder = true}, err);
}

static enum status visit_key(struct listing *listing, char *key, const struct store_object *object,
                             struct error *err)
{
    size_t skip = strlen(listing->stem);
    if (strncmp(key, listing->stem, skip) != 0)
        return malformed(listing->folder, "has a key from another folder", err);
    char *name = key + skip, *slash = strchr(name, '/');
    if (!*name) /* the marker that consoles make for a folder */
        return STATUS_OK;
    if (slash && slash[1])
        return malformed(listing->folder, "ignores the delimiter", err);
    if (!slash)
        return visit_file(listing, name, object, err);
    if (slash == name || !strcmp(name, "./") || !strcmp(name, "../"))
        return check_holds_no_data(listing->folder, name, err);
    *slash = '\0';
    return visit_folder(listing, name, err);
}

static enum status visit_page(struct listing *listing, struct xml *page, struct error *err)
{
    bool encoded = strcmp(xml_text(page, "EncodingType"), "url") == 0;
    struct {
        char *key, *size, *time, *etag;
    } entry = {0};
    enum status st = STATUS_OK;
    for (size_t i = 0; i < page->paths.count && st == STATUS_OK; i++) {
        const char *path = page->paths.items[i];
        char *text = page->texts.items[i];
        if (!strcmp(path, "Contents/Key") || !strcmp(path, "CommonPrefixes/Prefix")) {
            entry.key = text;
        } else if (!strcmp(path, "Contents/Size")) {
            entry.size = text;
        } else if (!strcmp(path, "Contents/LastModified")) {
            entry.time = text;
        } else if (!strcmp(path, "Contents/ETag")) {
            entry.etag = text;
        } else if (!strcmp(path, "Contents") || !strcmp(path, "CommonPrefixes")) {
            struct store_object object;
            bool sized =
                object_describe(entry.size, timestamp_from_iso(entry.time), entry.etag, &object);
            if (!entry.key || (!sized && !strcmp(path, "Contents")))
                return malformed(listing->folder, "lacks a key or a size", err);
            if (encoded)
                decode(entry.key);
            st = visit_key(listing, entry.key, &object, err);
            memset(&entry, 0, sizeof(entry));
        }
    }
    return st;
}

/* Replaces *token with the next page's, or with NULL after the last. */
static enum status list_page(struct listing *listing, const char *prefix, char **token,
                             struct error *err)
{
    static const char usual[] = "delimiter=%2F&encoding-type=url&list-type=2";
    char *options =
        *token ? alloc_format("continuation-token=%s&%s", *token, usual) : alloc_string(usual);
    char *next = NULL;
    struct call call;
    enum status st = fetch_page(listing->folder, options, prefix, &call, err);
    if (st == STATUS_OK && is_truncated(&call.xml)) {
        next = url_encode(xml_text(&call.xml, "NextContinuationToken"), false);
        if (!*next || (*token && strcmp(next, *token) == 0))
            st = malformed(listing->folder, "is cut short, with no way to go on", err);
    }
    if (st == STATUS_OK)
        st = visit_page(listing, &call.xml, err);
    call_free(&call);
    free(options);
    free(*token);
    *token = next;
    return st;
}

enum status listing_visit(const struct url *folder, const char *prefix, store_visit *visit,
                          void *context, struct error *err)
{
    struct listing listing = {
        .folder = folder, .stem = stem_of(folder), .visit = visit, .context = context};
    char *token = NULL;
    enum status st;
    do
        st = list_page(&listing, prefix, &token, err);
    while (st == STATUS_OK && token);
    for (size_t i = 0; i < listing.empty_count; i++) {
        if (st == STATUS_OK && listing.empty[i].name)
            st = visit(context, listing.empty[i].name, &listing.empty[i].object, err);
        free(listing.empty[i].name);
    }
    free(listing.empty);
    free(token);
    free(listing.stem);
    return st;
}

enum status listing_check_folder(const struct url *folder, struct error *err)
{
    struct call call;
    enum status st = fetch_page(folder, "encoding-type=url&list-type=2&max-keys=1", "", &call, err);
    if (st == STATUS_OK && *folder->path && !*xml_text(&call.xml, "Contents/Key") &&
        !is_truncated(&call.xml))
        st = error_set(err, STATUS_NOT_FOUND, "%s: no such object or folder", folder->text);
    call_free(&call);
    return st;
}
