#include "dispatcher/core/runs.h"

#include <search.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/list.h"

struct run {
    struct list link;
    char *name;
    struct run_store store;
    void *readers; /* a tree of their ids */
    int64_t heard_ms;
    bool was_left; /* every reader has taken leave since the last question */
};

struct runs {
    struct list by_silence; /* longest first */
    size_t count, bytes;
};

struct runs *runs_create(void)
{
    struct runs *runs = ALLOC(struct runs);
    list_init(&runs->by_silence);
    return runs;
}

static void forget(struct runs *runs, struct run *run)
{
    runs->count--;
    runs->bytes -= run->store.bytes;
    list_remove(&run->link);
    tdestroy(run->readers, free);
    run_store_free(&run->store);
    free(run->name);
    free(run);
}

void runs_destroy(struct runs *runs)
{
    if (!runs)
        return;
    LIST_EACH (link, &runs->by_silence)
        forget(runs, LIST_ITEM(link, struct run, link));
    free(runs);
}

static struct run *find(const struct runs *runs, const char *name)
{
    LIST_EACH (link, &runs->by_silence)
        if (strcmp(LIST_ITEM(link, struct run, link)->name, name) == 0)
            return LIST_ITEM(link, struct run, link);
    return NULL;
}

static void hear(struct runs *runs, struct run *run, int64_t now_ms)
{
    run->heard_ms = now_ms;
    list_move_last(&runs->by_silence, &run->link);
}

static void make_room(struct runs *runs, int64_t now_ms)
{
    LIST_EACH (link, &runs->by_silence) {
        struct run *run = LIST_ITEM(link, struct run, link);
        if (runs->count < RUNS_MAX && runs->bytes < RUNS_BYTES_MAX &&
            now_ms - run->heard_ms < RUN_PAUSE_MAX_MS)
            break;
        forget(runs, run);
    }
}

static struct run *add(struct runs *runs, int64_t now_ms, const char *name)
{
    struct run *run = ALLOC(struct run);
    run->name = alloc_string(name);
    list_init(&run->link);
    hear(runs, run, now_ms);
    runs->count++;
    return run;
}

enum status runs_share(struct runs *runs, int64_t now_ms, const struct run_caller *caller,
                       const char *key, const char *value, const char **stored, struct error *err)
{
    if (!*caller->run || strlen(caller->run) >= RUN_TEXT_BYTES || strlen(key) >= RUN_TEXT_BYTES ||
        strlen(value) >= RUN_TEXT_BYTES)
        return error_set(err, STATUS_INVALID, "a run's name, keys and values have under %d bytes",
                         RUN_TEXT_BYTES);
    make_room(runs, now_ms);
    struct run *run = find(runs, caller->run);
    if (!run)
        run = add(runs, now_ms, caller->run);
    bool is_later = run->heard_ms < caller->started_ms;
    if (is_later && !run->was_left && now_ms - run->heard_ms < RUNS_SILENCE_MS)
        return error_set(err, STATUS_UNAVAILABLE,
                         "it has yet to hear whether an earlier run of this name has ended");

    runs->bytes -= run->store.bytes;
    if (is_later) {
        run_store_resume(&run->store, caller->rank, now_ms - run->heard_ms);
        tdestroy(run->readers, free);
        run->readers = NULL;
    }
    run_store_admit(&run->store, caller->rank, caller->world_size);
    *stored = run_store_share(&run->store, key, value);
    runs->bytes += run->store.bytes;
    run->was_left = false;
    hear(runs, run, now_ms);
    return STATUS_OK;
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void note_reader(struct run *run, uint64_t id, bool is_leaving)
{
    uint64_t *const *node = tfind(&id, &run->readers, compare_ids);
    uint64_t *known = node ? *node : NULL;
    if (is_leaving) {
        tdelete(&id, &run->readers, compare_ids);
        free(known);
    } else if (!known) {
        known = alloc_copy(&id, sizeof id);
        if (!tsearch(known, &run->readers, compare_ids))
            free(known);
    }
    run->was_left = !run->readers;
}

enum status runs_heartbeat(struct runs *runs, int64_t now_ms, const struct run_heartbeat *heartbeat,
                           struct error *err)
{
    struct run *run = *heartbeat->run ? find(runs, heartbeat->run) : NULL;
    if (!run)
        return STATUS_OK;
    hear(runs, run, now_ms);
    runs->bytes -= run->store.bytes;
    run_store_share(&run->store, RUN_KEY_FINISHED, heartbeat->has_finished_epoch ? "yes" : "");
    runs->bytes += run->store.bytes;
    const char *failure = run_store_share(&run->store, RUN_KEY_FAILURE, "");
    note_reader(run, heartbeat->reader, heartbeat->is_leaving || *failure);
    return *failure && !heartbeat->is_leaving ? error_set(err, STATUS_INVALID, "%s", failure)
                                              : STATUS_OK;
}
