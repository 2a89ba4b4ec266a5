/* Makes one call to a store for each line of tab-separated words on stdin, and answers each with a
 * line: its results and "ok", or "error" and the message.
 * `store_calls endpoints BUCKET...` prints where each bucket and STS are, and opens no socket. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/location.h"
#include "common/storage/remote/remote.h"
#include "common/storage/remote/s3/endpoint.h"

static struct store_object examined;

static enum status print_entry(void *context, const char *name, const struct store_object *object,
                               struct error *err)
{
    (void)context, (void)err;
    if (object->is_folder)
        printf("%s/\t", name);
    else
        printf("%s|%" PRIu64 "|%" PRId64 "|%s\t", name, object->size, object->mtime_ns,
               object->version);
    return STATUS_OK;
}

/* The second half of what was last examined. */
static enum status print_half(const char *url, struct error *err)
{
    size_t offset = examined.size / 2, size = examined.size - offset;
    char *text = alloc_zeroed(size + 1, 1);
    enum status st = remote_read(url, &examined, offset, text, size, err);
    if (st == STATUS_OK)
        printf("%s\t", text);
    free(text);
    return st;
}

static enum status perform(const char *verb, const char *url, const char *other, struct error *err)
{
    if (!strcmp(verb, "list"))
        return remote_list(url, other, print_entry, NULL, err);
    if (!strcmp(verb, "half"))
        return print_half(url, err);
    if (!strcmp(verb, "download"))
        return location_copy(url, other, err);
    if (!strcmp(verb, "upload"))
        return remote_upload(other, url, err);
    if (!strcmp(verb, "remove"))
        return remote_remove(url, err);
    ASSERT(!strcmp(verb, "examine"));
    enum status st = remote_examine(url, &examined, err);
    return st == STATUS_OK ? print_entry(NULL, "", &examined, err) : st;
}

static int print_endpoints(char **buckets)
{
    struct profile profile;
    struct error err;
    const char *region;
    ASSERT(profile_load(&profile, &err) == STATUS_OK);
    ASSERT(endpoint_region(&profile, &region, &err) == STATUS_OK);
    do {
        char *url = NULL;
        enum status st = *buckets ? endpoint_of_bucket(&profile, *buckets, region, &url, &err)
                                  : endpoint_of_sts(&profile, &url, &err);
        puts(st == STATUS_OK ? url : "refused");
        free(url);
    } while (*buckets++);
    profile_free(&profile);
    return 0;
}

int main(int count, char **words)
{
    if (count > 1 && !strcmp(words[1], "endpoints"))
        return print_endpoints(words + 2);
    char line[8192];
    while (fgets(line, sizeof(line), stdin)) {
        char *rest = line, *verb = strsep(&rest, "\t"), *url = strsep(&rest, "\t");
        char *other = strsep(&rest, "\n");
        ASSERT(url && other);
        struct error err;
        if (perform(verb, url, other, &err) == STATUS_OK)
            printf("ok\n");
        else
            printf("error %s\n", err.message);
        ASSERT(fflush(stdout) == 0);
    }
    return 0;
}
