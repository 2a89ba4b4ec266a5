#include "common/storage/numbered_sets.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/storage/path.h"

#define DIGITS "0123456789"
#define SEPARATORS "-_. "

enum {
    HASH_LENGTH_MIN = 4,
    PLAIN_HASH_LENGTH_MIN = 16, /* of one with only digits or only letters, unlike a date */
};

/* A path is FOLDER/ STEM INDEX -of- TOTAL ENDING, with or without separators around "of". Endings
 * may differ within a set, by a hash. */
struct shard {
    const char *path, *glob, *ending;
    int folder_length, stem_length, index_length;
    unsigned long index, total;
};

static bool parse_shard(const char *path, const char *glob, struct shard *out)
{
    const char *name = path_name(path);
    for (const char *of = name; (of = strcasestr(of, "of")); of++) {
        const char *index_end = of - (of > name && strchr(SEPARATORS, of[-1]));
        const char *total = of + 2 + (of[2] && strchr(SEPARATORS, of[2]));
        const char *ending = total + strspn(total, DIGITS), *index = index_end;
        /* Random names may have the likes of "x3of9k". */
        if (ending == total || (total == of + 2 && isalpha((unsigned char)*ending)))
            continue;
        while (index > name && isdigit((unsigned char)index[-1]))
            index--;
        *out = (struct shard){path,
                              glob,
                              ending,
                              (int)(name - path),
                              (int)(index - name),
                              (int)(index_end - index),
                              strtoul(index, NULL, 10),
                              strtoul(total, NULL, 10)};
        if (out->index_length > 0 && out->index <= out->total && out->total > 0 &&
            out->total <= MANIFEST_FILES_MAX)
            return true;
    }
    return false;
}

static int compare_text(const char *a, int a_length, const char *b, int b_length)
{
    int order = memcmp(a, b, (size_t)min_i64(a_length, b_length));
    return order ? order : a_length - b_length;
}

static int compare_stems(const struct shard *a, const struct shard *b)
{
    return compare_text(a->path + a->folder_length, a->stem_length, b->path + b->folder_length,
                        b->stem_length);
}

static int compare_folders(const struct shard *a, const struct shard *b)
{
    return compare_text(a->path, a->folder_length, b->path, b->folder_length);
}

static int compare_sets(const struct shard *a, const struct shard *b)
{
    int order = compare_stems(a, b);
    return order ? order : (a->total > b->total) - (a->total < b->total);
}

static int compare_by_folder(const void *a, const void *b)
{
    int order = compare_folders(a, b);
    return order ? order : compare_sets(a, b);
}

static int compare_by_set(const void *left, const void *right)
{
    const struct shard *a = left, *b = right;
    int order = compare_sets(a, b);
    order = order ? order : compare_folders(a, b);
    order = order ? order : (a->index > b->index) - (a->index < b->index);
    return order ? order : strcmp(a->path, b->path);
}

/* The caller frees it. */
static char *sibling_path(const struct shard *shard, unsigned long index)
{
    int lead = shard->folder_length + shard->stem_length;
    return alloc_format("%.*s%0*lu%s", lead, shard->path, shard->index_length, index,
                        shard->path + lead + shard->index_length);
}

/* A set counts from `first`, which is 0 or 1. */
static bool glob_takes_all(const struct shard *shard, unsigned long first)
{
    bool takes = true;
    for (unsigned long index = first; takes && index < shard->total + first; index++) {
        char *path = sibling_path(shard, index);
        takes = fnmatch(shard->glob, path_name(path), 0) == 0;
        free(path);
    }
    return takes;
}

static enum status refuse_pair(const struct shard *a, const struct shard *b, struct error *err)
{
    return error_set(err, STATUS_BAD_DATA,
                     "%s: lies beside %s, so the folder holds two sets of one name; remove one, or "
                     "use a glob that takes only one",
                     a->path, path_name(b->path));
}

static enum status refuse_second_set(struct shard *shards, size_t count, struct error *err)
{
    qsort(shards, count, sizeof *shards, compare_by_folder);
    for (const struct shard *a = shards, *b = a + 1; b < shards + count; a++, b++)
        if (a->total != b->total && compare_folders(a, b) == 0 && compare_stems(a, b) == 0 &&
            glob_takes_all(a, 0) && glob_takes_all(b, 0))
            return refuse_pair(a, b, err);
    return STATUS_OK;
}

static int compare_endings(const void *left, const void *right)
{
    const struct shard *a = left, *b = right;
    return strcmp(a->ending, b->ending);
}

/* Moves to the first word that is a hash in hex, and gives its length, or 0. */
static int find_hash(const char **text)
{
    for (; **text; ++*text) {
        size_t length = 0, digits = 0;
        for (; isalnum((unsigned char)(*text)[length]); length++)
            digits += isdigit((unsigned char)(*text)[length]) != 0;
        bool is_mixed = digits > 0 && digits < length;
        if (strspn(*text, DIGITS "abcdefABCDEF") == length &&
            length >= (is_mixed ? HASH_LENGTH_MIN : PLAIN_HASH_LENGTH_MIN))
            return (int)length;
        *text += length ? length - 1 : 0;
    }
    return 0;
}

/* As when a set was written again, and its old version stayed. */
static bool differ_in_hash(const char *a, const char *b)
{
    int a_length = find_hash(&a), b_length = find_hash(&b);
    return compare_text(a, a_length, b, b_length) != 0;
}

/* As when a rank writes its shard in numbered pieces. */
static bool differ_in_numbers(const char *a, const char *b)
{
    bool differ = strcmp(a, b) != 0;
    for (;; a++, b++) {
        a += strspn(a, DIGITS);
        b += strspn(b, DIGITS);
        if (*a != *b || !*a)
            return differ && *a == *b;
    }
}

static bool each_ending_is_whole(const struct shard *shards, size_t count)
{
    struct shard *sorted = alloc_copy(shards, count * sizeof *shards);
    qsort(sorted, count, sizeof *sorted, compare_endings);
    bool is_whole = count % shards->total == 0;
    for (size_t i = 1; i < count && is_whole; i++)
        is_whole = (compare_endings(&sorted[i - 1], &sorted[i]) != 0) == (i % shards->total == 0);
    free(sorted);
    return is_whole;
}

/* Within a folder an index comes once, unless the endings name whole sets, as .train and .test. */
static enum status refuse_repeat(const struct shard *shards, size_t count, unsigned long first,
                                 struct error *err)
{
    const struct shard *repeat = NULL;
    for (const struct shard *a = shards, *b = a + 1; b < shards + count; a++, b++) {
        if (a->index != b->index)
            continue;
        if (differ_in_hash(a->ending, b->ending))
            return glob_takes_all(a, first) ? refuse_pair(a, b, err) : STATUS_OK;
        if (!repeat && !differ_in_numbers(a->ending, b->ending))
            repeat = a;
    }
    return repeat && glob_takes_all(repeat, first) && !each_ending_is_whole(shards, count)
               ? refuse_pair(repeat, repeat + 1, err)
               : STATUS_OK;
}

/* A set may be spread over folders, or be in each of several. Either way, every index then comes
 * equally often. */
static bool is_even(const struct shard *set, size_t count, unsigned long first)
{
    if (count % set->total != 0)
        return false;
    size_t *seen = ALLOC_ARRAY(size_t, set->total + 1);
    bool even = true;
    for (size_t i = 0; i < count && even; i++)
        even = set[i].index - first < set->total && ++seen[set[i].index] <= count / set->total;
    free(seen);
    return even;
}

static enum status refuse_gap(const struct shard *shards, size_t count, unsigned long first,
                              struct error *err)
{
    unsigned long missing = first, present = 0;
    for (size_t i = 0; i < count; i++) {
        missing += shards[i].index == missing;
        present += i == 0 || shards[i].index != shards[i - 1].index;
    }
    if (present >= shards->total || !glob_takes_all(shards, first))
        return STATUS_OK;
    char *path = sibling_path(shards, missing);
    error_format(err, STATUS_BAD_DATA,
                 "%s: is missing: the folder has %lu of that set's %lu shards; to read only those, "
                 "name them, in a list or with a glob that leaves the others out",
                 path, present, shards->total);
    free(path);
    return STATUS_BAD_DATA;
}

static enum status check_set(const struct shard *set, size_t count, struct error *err)
{
    unsigned long first = 0;
    for (size_t i = 0; i < count; i++)
        first |= set[i].index == set->total;
    bool even = is_even(set, count, first);
    enum status st = STATUS_OK;
    for (size_t start = 0, end = 0; start < count && st == STATUS_OK; start = end) {
        while (end < count && compare_folders(&set[start], &set[end]) == 0)
            end++;
        st = refuse_repeat(set + start, end - start, first, err);
        if (st == STATUS_OK && !even)
            st = refuse_gap(set + start, end - start, first, err);
    }
    return st;
}

enum status numbered_sets_check(const struct manifest *manifest, const char *const *globs,
                                struct error *err)
{
    struct shard *shards = ALLOC_ARRAY(struct shard, manifest->count);
    size_t count = 0;
    for (size_t i = 0; i < manifest->count; i++)
        count += globs[i] && parse_shard(manifest->files[i].path, globs[i], &shards[count]);
    enum status st = refuse_second_set(shards, count, err);
    qsort(shards, count, sizeof *shards, compare_by_set);
    for (size_t start = 0, end = 0; start < count && st == STATUS_OK; start = end) {
        while (end < count && compare_sets(&shards[start], &shards[end]) == 0)
            end++;
        st = check_set(shards + start, end - start, err);
    }
    free(shards);
    return st;
}
