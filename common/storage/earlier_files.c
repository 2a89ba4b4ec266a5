#include "common/storage/earlier_files.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"

enum {
    SEARCH_MS = 1000
};

struct search {
    const struct manifest *now;
    earlier_files_test *test;
    void *context;
    size_t *newest_first; /* indexes into `now` */
    size_t *left_out;     /* ascending places in `newest_first` */
    size_t left_out_count;
    struct manifest candidate; /* borrows its paths */
};

typedef int64_t arrival(const struct manifest_file *file);

static int64_t by_change(const struct manifest_file *file)
{
    return file->info.ctime_ns;
}

/* A copy of the data set may have kept these. */
static int64_t by_writing(const struct manifest_file *file)
{
    return file->info.mtime_ns;
}

static int64_t by_name_alone(const struct manifest_file *file)
{
    (void)file;
    return 0;
}

struct ordering {
    const struct manifest *now;
    arrival *time_of;
};

static int compare_newest_first(const void *left, const void *right, void *context)
{
    const struct ordering *ordering = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int64_t a_ns = ordering->time_of(&ordering->now->files[a]);
    int64_t b_ns = ordering->time_of(&ordering->now->files[b]);
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : (a < b) - (a > b);
}

static void order_by(struct search *search, arrival *time_of)
{
    qsort_r(search->newest_first, search->now->count, sizeof(size_t), compare_newest_first,
            &(struct ordering){search->now, time_of});
}

static bool try_choice(struct search *search)
{
    bool *is_left_out = ALLOC_ARRAY(bool, search->now->count);
    for (size_t i = 0; i < search->left_out_count; i++)
        is_left_out[search->newest_first[search->left_out[i]]] = true;
    search->candidate.count = 0;
    for (size_t i = 0; i < search->now->count; i++)
        if (!is_left_out[i])
            search->candidate.files[search->candidate.count++] = search->now->files[i];
    free(is_left_out);
    return search->test(search->context, &search->candidate);
}

/* In colexicographic order, so that an older file is left out only after every choice of newer. */
static bool next_choice(struct search *search)
{
    size_t *places = search->left_out, count = search->left_out_count;
    for (size_t i = 0; i < count; i++) {
        if (++places[i] < (i + 1 < count ? places[i + 1] : search->now->count))
            return true;
        places[i] = i;
    }
    return false;
}

static bool find(struct search *search)
{
    static arrival *const orders[] = {by_change, by_writing, by_name_alone};
    for (size_t i = 0; i < (search->left_out_count ? COUNT_OF(orders) : 1); i++) {
        order_by(search, orders[i]);
        if (try_choice(search))
            return true;
    }
    order_by(search, by_change);
    for (int64_t until_ms = clock_now_ms() + SEARCH_MS;
         clock_now_ms() < until_ms && next_choice(search);)
        if (try_choice(search))
            return true;
    return false;
}

bool earlier_files_find(const struct manifest *now, size_t count, earlier_files_test *test,
                        void *context, struct manifest *out)
{
    if (count == 0 || count > now->count)
        return false;
    struct search search = {now,
                            test,
                            context,
                            ALLOC_ARRAY(size_t, now->count),
                            ALLOC_ARRAY(size_t, now->count),
                            now->count - count,
                            {ALLOC_ARRAY(struct manifest_file, count), 0}};
    for (size_t i = 0; i < now->count; i++)
        search.newest_first[i] = search.left_out[i] = i;
    bool found = find(&search);
    if (found)
        *out = manifest_copy(&search.candidate);
    free(search.candidate.files);
    free(search.left_out);
    free(search.newest_first);
    return found;
}
