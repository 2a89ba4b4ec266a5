#include "dispatcher/core/runs.h"

#include <search.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/lru.h"

struct run {
    char *name;
    struct lru_entry entry;
    struct run_store store;
    void *readers; /* a tree of their ids */
    int64_t heard_ms;
    bool was_left; /* every reader has taken leave since the last question */
};

struct runs {
    struct lru by_silence;
};

static void run_free(void *item)
{
    struct run *run = item;
    tdestroy(run->readers, free);
    run_store_free(&run->store);
    free(run->name);
    free(run);
}

struct runs *runs_create(void)
{
    struct runs *runs = ALLOC(struct runs);
    LRU_INIT(runs->by_silence, struct run, compare_text, run_free, RUNS_BYTES_MAX);
    return runs;
}

void runs_destroy(struct runs *runs)
{
    if (runs)
        lru_clear(&runs->by_silence);
    free(runs);
}

static void hear(struct runs *runs, struct run *run, int64_t now_ms)
{
    run->heard_ms = now_ms;
    lru_touch(&runs->by_silence, run);
    lru_reweigh(&runs->by_silence, run, run->store.bytes);
}

static void make_room(struct lru *lru, int64_t now_ms)
{
    for (struct run *run;
         (run = lru_oldest(lru)) && (lru->count >= RUNS_MAX || lru->weight >= lru->budget ||
                                     now_ms - run->heard_ms >= RUN_PAUSE_MAX_MS);)
        lru_evict(lru, run);
}

enum status runs_share(struct runs *runs, int64_t now_ms, const struct run_caller *caller,
                       const char *key, const char *value, const char **stored, struct error *err)
{
    if (!*caller->run || strlen(caller->run) >= RUN_TEXT_BYTES || strlen(key) >= RUN_TEXT_BYTES ||
        strlen(value) >= RUN_TEXT_BYTES)
        return error_set(err, STATUS_INVALID, "a run's name, keys and values have under %d bytes",
                         RUN_TEXT_BYTES);
    make_room(&runs->by_silence, now_ms);
    struct run *run = lru_peek(&runs->by_silence, &caller->run);
    if (!run) {
        run = ALLOC(struct run);
        *run = (struct run){alloc_string(caller->run), .heard_ms = now_ms};
        lru_add(&runs->by_silence, run, 0);
    }
    bool is_later = run->heard_ms < caller->started_ms;
    if (is_later && !run->was_left && now_ms - run->heard_ms < RUNS_SILENCE_MS)
        return error_set(err, STATUS_UNAVAILABLE,
                         "it has yet to hear whether an earlier run of this name has ended");

    if (is_later) {
        run_store_resume(&run->store, caller->rank, now_ms - run->heard_ms);
        tdestroy(run->readers, free);
        run->readers = NULL;
    }
    run_store_admit(&run->store, caller->rank, caller->world_size);
    *stored = run_store_share(&run->store, key, value);
    run->was_left = false;
    hear(runs, run, now_ms);
    return STATUS_OK;
}

static void note_reader(struct run *run, uint64_t id, bool is_leaving)
{
    uint64_t *const *node = tfind(&id, &run->readers, compare_u64);
    uint64_t *known = node ? *node : NULL;
    if (is_leaving) {
        tdelete(&id, &run->readers, compare_u64);
        free(known);
    } else if (!known) {
        known = alloc_copy(&id, sizeof id);
        if (!tsearch(known, &run->readers, compare_u64))
            free(known);
    }
    run->was_left = !run->readers;
}

enum status runs_heartbeat(struct runs *runs, int64_t now_ms, const struct run_heartbeat *heartbeat,
                           struct error *err)
{
    struct run *run = lru_peek(&runs->by_silence, &heartbeat->run);
    if (!run)
        return STATUS_OK;
    run_store_share(&run->store, RUN_KEY_FINISHED, heartbeat->has_finished_epoch ? "yes" : "");
    hear(runs, run, now_ms);
    const char *failure = run_store_share(&run->store, RUN_KEY_FAILURE, "");
    note_reader(run, heartbeat->reader, heartbeat->is_leaving || *failure);
    return *failure && !heartbeat->is_leaving ? error_set(err, STATUS_INVALID, "%s", failure)
                                              : STATUS_OK;
}
