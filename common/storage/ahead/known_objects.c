#include "common/storage/ahead/known_objects.h"

#include <search.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/storage/ahead/errands.h"
#include "common/storage/remote/remote.h"

enum {
    ENTRIES_MAX = 1 << 14,
    FRESH_MS = 10000,
};

struct known {
    char *url; /* first, so that a pointer to a URL serves as a key */
    struct list link;
    struct errand errand;
    bool asking, known;
    bool was_given_up; /* since any of it last came */
    int64_t answered_ms;
    struct store_object object;
    struct error *failure;
};

static void *tree;
static struct list by_use = {&by_use, &by_use};
static size_t entry_count;

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void forget_oldest(void)
{
    LIST_EACH (link, &by_use) {
        struct known *entry = LIST_ITEM(link, struct known, link);
        if (entry->asking)
            continue;
        tdelete(entry, &tree, compare);
        list_remove(link);
        entry_count--;
        free(entry->failure);
        free(entry->url);
        free(entry);
        return;
    }
}

/* The entry holds until the lock is let go of. */
static struct known *entry_for(const char *url)
{
    struct known **node = tfind(&url, &tree, compare), *entry = node ? *node : NULL;
    if (!entry) {
        if (entry_count >= ENTRIES_MAX)
            forget_oldest();
        entry = ALLOC(struct known);
        entry->url = alloc_string(url);
        list_init(&entry->link);
        ASSERT(tsearch(entry, &tree, compare));
        entry_count++;
    }
    list_move_last(&by_use, &entry->link);
    return entry;
}

static bool is_out_of_reach(enum status status)
{
    return status == STATUS_UNAVAILABLE || status == STATUS_TIMEOUT;
}

static void note(struct known *entry, const struct store_object *object,
                 const struct error *failure)
{
    entry->answered_ms = clock_now_ms();
    /* What is in memory can still be served while the store is away. */
    if (failure && entry->known && is_out_of_reach(failure->status))
        return;
    free(entry->failure);
    entry->failure = failure ? alloc_copy(failure, sizeof *failure) : NULL;
    entry->known = !failure;
    entry->object = *object;
}

static void ask(struct errand *errand)
{
    struct known *entry = LIST_ITEM(errand, struct known, errand);
    struct store_object object;
    struct error err;
    errands_unlock();
    enum status st = remote_examine(entry->url, &object, &err);
    errands_lock();
    note(entry, &object, st == STATUS_OK ? NULL : &err);
    entry->was_given_up |= is_out_of_reach(st);
    entry->asking = false;
}

enum status known_objects_examine(const char *url, struct store_object *out, struct error *err)
{
    enum status st = remote_examine(url, out, err);
    if (st == STATUS_OK) {
        errands_lock();
        note(entry_for(url), out, NULL);
        errands_unlock();
    }
    return st;
}

enum status known_objects_recall(const char *url, int64_t deadline_ms, struct store_object *out,
                                 bool *known, struct error *err)
{
    errands_lock();
    struct known *entry = entry_for(url);
    for (bool in_time = true; in_time && entry->asking && !entry->known; entry = entry_for(url))
        in_time = errands_wait(deadline_ms);
    int64_t age_ms = clock_now_ms() - entry->answered_ms;
    enum status st = STATUS_OK;
    if (entry->failure && age_ms < ERRAND_FAILURE_TTL_MS) {
        *err = *entry->failure;
        st = error_status(err);
    } else if (!entry->asking && (!entry->known || age_ms > FRESH_MS)) {
        entry->asking = true;
        errands_add(&entry->errand, ask, 0);
    }
    free(entry->failure);
    entry->failure = NULL;
    *known = entry->known;
    *out = entry->object;
    errands_unlock();
    return st;
}

void known_objects_forget(const char *url)
{
    errands_lock();
    entry_for(url)->known = false;
    errands_unlock();
}

enum status known_objects_check(const char *url, struct error *err)
{
    errands_lock();
    enum status st = known_objects_judge(url, entry_for(url)->errand.trouble, err);
    errands_unlock();
    return st;
}

void known_objects_note_fetch(const char *url, enum status status)
{
    entry_for(url)->was_given_up = is_out_of_reach(status);
}

enum status known_objects_judge(const char *url, const struct error *trouble, struct error *err)
{
    if (!trouble)
        return STATUS_OK;
    *err = *trouble;
    return err->status = entry_for(url)->was_given_up ? STATUS_IO : STATUS_UNAVAILABLE;
}
