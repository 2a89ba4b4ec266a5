#include "common/storage/manifest.h"

#include <pthread.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/parallel.h"
#include "common/storage/pattern.h"
#include "common/storage/remote/remote.h"

struct match {
    struct manifest_file file;
    const char *glob;
};

struct collector {
    const struct data_roots *roots;
    const struct string_list *patterns;
    bool is_tolerant;
    pthread_mutex_t lock;
    struct match *matches;
    size_t count, capacity;
};

struct pattern_context {
    struct collector *collector;
    const char *pattern;
};

static enum status admit(void *context, const char *path, struct error *err)
{
    return data_roots_check(((const struct pattern_context *)context)->collector->roots, path, err);
}

static enum status collect(void *context, const char *path, struct file_info info,
                           struct error *err)
{
    struct collector *collector = ((const struct pattern_context *)context)->collector;
    const char *glob = pattern_glob_for(((const struct pattern_context *)context)->pattern, path);
    pthread_mutex_lock(&collector->lock);
    bool full = collector->count == MANIFEST_FILES_MAX;
    if (!full) {
        collector->matches = alloc_grow(collector->matches, &collector->capacity,
                                        collector->count + 1, sizeof(struct match));
        collector->matches[collector->count++] = (struct match){{alloc_string(path), info}, glob};
    }
    pthread_mutex_unlock(&collector->lock);
    return full ? error_set(err, STATUS_LIMIT, "%s: a data set may have at most %d files", path,
                            MANIFEST_FILES_MAX)
                : STATUS_OK;
}

static enum status expand_one(void *context, size_t index, struct error *err)
{
    struct collector *collector = context;
    struct pattern_context own = {collector, collector->patterns->items[index]};
    const struct pattern_visitor visitor = {admit, collect, &own, collector->is_tolerant};
    struct retry retry = {0};
    enum status st;
    do /* a file that is found twice is listed once */
        st = pattern_walk(own.pattern, &visitor, err);
    while (!remote_is_url(own.pattern) && file_retry_again(&retry, st, err));
    return collector->is_tolerant && (st == STATUS_NOT_FOUND || st == STATUS_DENIED) ? STATUS_OK
                                                                                     : st;
}

/* Each question to a store is a round trip, so many are asked at once. */
static size_t threads_for(const char *path)
{
    return remote_is_url(path) ? PARALLEL_THREADS_MAX : 1;
}

/* Of the matches of one path, one by a glob comes first. */
static int compare_matches(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    int order = strcmp(a->file.path, b->file.path);
    return order ? order : !a->glob - !b->glob;
}

static struct manifest take_matches(struct collector *collector, const char **globs)
{
    qsort(collector->matches, collector->count, sizeof(struct match), compare_matches);
    struct manifest manifest = {.files = ALLOC_ARRAY(struct manifest_file, collector->count)};
    for (size_t i = 0; i < collector->count; i++) {
        struct match *match = &collector->matches[i];
        if (i > 0 && strcmp(match->file.path, manifest.files[manifest.count - 1].path) == 0)
            continue;
        if (globs)
            globs[manifest.count] = match->glob;
        manifest.files[manifest.count++] = match->file;
        match->file.path = NULL;
    }
    return manifest;
}

enum status manifest_list(const struct string_list *patterns, const struct data_roots *roots,
                          bool is_tolerant, struct manifest *out, const char ***globs,
                          struct error *err)
{
    struct collector collector = {roots, patterns, is_tolerant, .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t threads = patterns->count ? threads_for(patterns->items[patterns->count - 1]) : 1;
    enum status st = parallel_each(patterns->count, threads, expand_one, &collector, err);
    if (st == STATUS_OK && collector.count == 0)
        st = error_set(err, STATUS_INVALID, "no data files were named");
    if (st == STATUS_OK && globs)
        *globs = ALLOC_ARRAY(const char *, collector.count);
    if (st == STATUS_OK)
        *out = take_matches(&collector, globs ? *globs : NULL);
    for (size_t i = 0; i < collector.count; i++)
        free(collector.matches[i].file.path);
    free(collector.matches);
    return st;
}

struct manifest manifest_copy(const struct manifest *manifest)
{
    struct manifest copy = {alloc_copy(manifest->files, manifest->count * sizeof *copy.files),
                            manifest->count};
    for (size_t i = 0; i < copy.count; i++)
        copy.files[i].path = alloc_string(copy.files[i].path);
    return copy;
}

/* Some file systems make their inode numbers up, so the size and the times must agree too. */
static int compare_identities(const struct file_info *a, const struct file_info *b)
{
    const uint64_t left[] = {a->inode, a->size, (uint64_t)a->mtime_ns, (uint64_t)a->ctime_ns};
    const uint64_t right[] = {b->inode, b->size, (uint64_t)b->mtime_ns, (uint64_t)b->ctime_ns};
    return memcmp(left, right, sizeof left);
}

static int compare_by_identity(const void *left, const void *right)
{
    const struct manifest_file *a = *(struct manifest_file *const *)left;
    const struct manifest_file *b = *(struct manifest_file *const *)right;
    int order = compare_identities(&a->info, &b->info);
    return order ? order : (a > b) - (a < b);
}

static bool is_symlink(const char *path)
{
    struct stat found;
    return lstat(path, &found) == 0 && S_ISLNK(found.st_mode);
}

/* Snapshots and clones of a volume differ in nothing but the device. */
static bool is_same_device(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev;
}

void manifest_drop_aliases(struct manifest *manifest)
{
    struct manifest_file **sorted = ALLOC_ARRAY(struct manifest_file *, manifest->count);
    for (size_t i = 0; i < manifest->count; i++)
        sorted[i] = &manifest->files[i];
    qsort(sorted, manifest->count, sizeof(struct manifest_file *), compare_by_identity);
    for (size_t i = 1, first = 0; i < manifest->count; i++) {
        struct manifest_file *kept = sorted[first], *next = sorted[i];
        if (next->info.inode == 0 || compare_identities(&kept->info, &next->info) != 0 ||
            !is_same_device(kept->path, next->path)) {
            first = i;
            continue;
        }
        first = is_symlink(kept->path) && !is_symlink(next->path) ? i : first;
        struct manifest_file *alias = first == i ? kept : next;
        free(alias->path);
        alias->path = NULL;
    }
    free(sorted);
    size_t count = 0;
    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->files[i].path)
            manifest->files[count++] = manifest->files[i];
    manifest->count = count;
}

void manifest_free(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        free(manifest->files[i].path);
    free(manifest->files);
    *manifest = (struct manifest){0};
}
