#include "common/storage/manifest.h"

#include <pthread.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/parallel.h"
#include "common/storage/pattern.h"
#include "common/storage/remote/remote.h"

struct collector {
    const struct data_roots *roots;
    const struct string_list *patterns;
    pthread_mutex_t lock;
    struct manifest manifest;
    size_t capacity;
};

static enum status admit(void *context, const char *path, struct error *err)
{
    const struct collector *collector = context;
    return data_roots_check(collector->roots, path, err);
}

static enum status collect(void *context, const char *path, struct file_info info,
                           struct error *err)
{
    struct collector *collector = context;
    struct manifest *manifest = &collector->manifest;
    pthread_mutex_lock(&collector->lock);
    bool full = manifest->count == MANIFEST_FILES_MAX;
    if (!full) {
        manifest->files = alloc_grow(manifest->files, &collector->capacity, manifest->count + 1,
                                     sizeof(struct manifest_file));
        manifest->files[manifest->count++] = (struct manifest_file){alloc_string(path), info};
    }
    pthread_mutex_unlock(&collector->lock);
    return full ? error_set(err, STATUS_LIMIT, "%s: a data set may have at most %d files", path,
                            MANIFEST_FILES_MAX)
                : STATUS_OK;
}

static enum status expand_one(void *context, size_t index, struct error *err)
{
    const struct collector *collector = context;
    const struct pattern_visitor visitor = {admit, collect, context};
    return pattern_walk(collector->patterns->items[index], &visitor, err);
}

/* Each question to a store is a round trip, so many are asked at once. */
static size_t threads_for(const char *path)
{
    return remote_is_url(path) ? PARALLEL_THREADS_MAX : 1;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct manifest_file *)a)->path, ((const struct manifest_file *)b)->path);
}

static void sort_and_drop_repeats(struct manifest *manifest)
{
    qsort(manifest->files, manifest->count, sizeof(struct manifest_file), compare_files);
    size_t kept = 1;
    for (size_t i = 1; i < manifest->count; i++) {
        if (compare_files(&manifest->files[i], &manifest->files[kept - 1]) == 0)
            free(manifest->files[i].path);
        else
            manifest->files[kept++] = manifest->files[i];
    }
    manifest->count = kept;
}

enum status manifest_expand(const struct string_list *patterns, const struct data_roots *roots,
                            struct manifest *out, struct error *err)
{
    struct collector collector = {roots, patterns, .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t threads = patterns->count ? threads_for(patterns->items[patterns->count - 1]) : 1;
    enum status st = parallel_each(patterns->count, threads, expand_one, &collector, err);
    if (st != STATUS_OK) {
        manifest_free(&collector.manifest);
        return st;
    }
    if (collector.manifest.count == 0)
        return error_set(err, STATUS_INVALID, "no data files were named");
    sort_and_drop_repeats(&collector.manifest);
    *out = collector.manifest;
    return STATUS_OK;
}

void manifest_free(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        free(manifest->files[i].path);
    free(manifest->files);
    *manifest = (struct manifest){0};
}
