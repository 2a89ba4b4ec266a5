#include "common/format/data_set.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/format/format.h"
#include "common/format/views.h"
#include "common/storage/numbered_sets.h"
#include "common/storage/path.h"

/* The length of `path` without an ending of compressed files. */
static size_t stem_length(const char *path)
{
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COMPRESSION_COUNT; i++)
        for (const char *const *known = codecs[i]->endings; *known; known++)
            if (strcmp(ending, *known) == 0)
                return (size_t)(ending - path);
    return strlen(path);
}

static int compare_stems(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    size_t a_length = stem_length(a), b_length = stem_length(b);
    int order = memcmp(a, b, a_length < b_length ? a_length : b_length);
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

static enum status refuse_twins(const struct manifest *manifest, const char *const *globs,
                                struct error *err)
{
    const char **paths = ALLOC_ARRAY(const char *, manifest->count);
    size_t count = 0;
    for (size_t i = 0; i < manifest->count; i++)
        if (globs[i])
            paths[count++] = manifest->files[i].path;
    qsort(paths, count, sizeof *paths, compare_stems);
    enum status st = STATUS_OK;
    for (size_t i = 1; i < count && st == STATUS_OK; i++)
        if (compare_stems(&paths[i - 1], &paths[i]) == 0)
            st = error_set(err, STATUS_BAD_DATA,
                           "%s: lies beside %s, so the same records would be read twice; remove "
                           "one, or use a glob that takes only one kind",
                           paths[i - 1], path_name(paths[i]));
    free(paths);
    return st;
}

static bool has_header(const char *path, const struct data_roots *roots)
{
    if (stem_length(path) < strlen(path))
        return true;
    struct file *file = NULL;
    struct error ignored; /* reading the file will say so */
    if (file_open(path, roots, &file, &ignored) != STATUS_OK)
        return false;
    struct format_options found = format_guess(file);
    file_close(file);
    return found.compression != COMPRESSION_NONE || found.format->table;
}

static bool is_beside(const char *path, const char *other)
{
    size_t length = (size_t)(path_name(path) - path);
    return other + length == path_name(other) && memcmp(path, other, length) == 0;
}

/* A compressed file or a table has a header even with no records, so one of 0 bytes was never
 * written. An empty file is judged by its name, and by the nearest file with content. */
static void find_unwritten(const struct manifest *manifest, const char *const *globs,
                           const struct data_roots *roots, bool *is_unwritten)
{
    const struct manifest_file *files = manifest->files;
    const char *plain = NULL; /* the last neighbour that proved so */
    for (size_t i = 0, before = SIZE_MAX, after = 0; i < manifest->count; i++) {
        if (files[i].info.size > 0)
            before = i;
        if (files[i].info.size > 0 || !globs[i] ||
            (plain && is_beside(plain, files[i].path) &&
             !files[i].path[stem_length(files[i].path)]))
            continue;
        while (after < manifest->count && (after < i || files[after].info.size == 0))
            after++;
        bool looks_ahead = after < manifest->count &&
                           (before == SIZE_MAX || !is_beside(files[before].path, files[i].path));
        size_t nearest = looks_ahead ? after : before;
        if (nearest == SIZE_MAX)
            return; /* no records at all, which has an error of its own */
        is_unwritten[i] =
            files[i].path[stem_length(files[i].path)] || has_header(files[nearest].path, roots);
        plain = is_unwritten[i] ? plain : files[nearest].path;
    }
}

static enum status drop_unwritten(struct manifest *manifest, const char *const *globs,
                                  const struct data_roots *roots, struct string_list *unwritten,
                                  struct error *err)
{
    bool *is_unwritten = ALLOC_ARRAY(bool, manifest->count);
    find_unwritten(manifest, globs, roots, is_unwritten);
    size_t kept = 0, listed = manifest->count;
    for (size_t i = 0; i < listed; i++) {
        if (!is_unwritten[i]) {
            manifest->files[kept++] = manifest->files[i];
            continue;
        }
        if (unwritten || kept == i)
            error_format(err, STATUS_BAD_DATA,
                         "%s: has 0 bytes, which no compressed or HDF5 file has: its writer or a "
                         "copy failed; write it again, or remove it",
                         manifest->files[i].path);
        if (unwritten)
            string_list_add(unwritten, err->message);
        free(manifest->files[i].path);
    }
    manifest->count = kept;
    free(is_unwritten);
    return unwritten || kept == listed ? STATUS_OK : STATUS_BAD_DATA;
}

enum status data_set_list(const struct string_list *patterns, const struct data_roots *roots,
                          struct manifest *out, struct error *err)
{
    return data_set_list_written(patterns, roots, NULL, out, err);
}

enum status data_set_list_written(const struct string_list *patterns,
                                  const struct data_roots *roots, struct string_list *unwritten,
                                  struct manifest *out, struct error *err)
{
    struct manifest manifest;
    const char **globs;
    if (manifest_list(patterns, roots, false, &manifest, &globs, err) != STATUS_OK)
        return error_status(err);
    enum status st = refuse_twins(&manifest, globs, err);
    if (st == STATUS_OK)
        st = numbered_sets_check(&manifest, globs, err);
    if (st == STATUS_OK)
        st = views_check(&manifest, globs, roots, err);
    if (st == STATUS_OK)
        st = drop_unwritten(&manifest, globs, roots, unwritten, err);
    free(globs);
    if (st != STATUS_OK) {
        manifest_free(&manifest);
        return st;
    }
    manifest_drop_aliases(&manifest);
    *out = manifest;
    return STATUS_OK;
}
