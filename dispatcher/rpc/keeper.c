#include "dispatcher/rpc/keeper.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/unique.h"
#include "common/rpc/protocol.h"
#include "dispatcher/rpc/tier_messages.h"

enum {
    /* Ticks this far apart mean that it was the dispatcher that stood still. */
    PAUSE_MS = 1000
};

struct held_call {
    struct list link;
    struct rpc_call *call;
    int64_t since_ms;
    uint64_t job, known_version; /* a reader's */
    int64_t uptime_ms;           /* a worker's */
};

struct keeper {
    void (*on_exit)(void *context);
    void *context;

    pthread_mutex_t lock;
    struct tier *tier;
    struct list held_readers, held_workers;
    int64_t ticked_ms;
    bool closed;

    /* The last leases sent, which the job's other readers are about to get. */
    struct rpc_packed *news;
    uint64_t news_job, news_version;
};

struct keeper *keeper_create(struct catalog *catalog, void (*on_exit)(void *context), void *context)
{
    struct keeper *keeper = ALLOC(struct keeper);
    keeper->on_exit = on_exit;
    keeper->context = context;
    pthread_mutex_init(&keeper->lock, NULL);
    keeper->tier = tier_create(catalog, unique_id());
    list_init(&keeper->held_readers);
    list_init(&keeper->held_workers);
    keeper->ticked_ms = clock_now_ms();
    return keeper;
}

void keeper_destroy(struct keeper *keeper)
{
    if (!keeper)
        return;
    rpc_packed_destroy(keeper->news);
    tier_destroy(keeper->tier);
    pthread_mutex_destroy(&keeper->lock);
    free(keeper);
}

static void forget(struct held_call *held)
{
    list_remove(&held->link);
    free(held);
}

/* With no news, a held heartbeat gets an empty reply, which suits every kind. */
static void release_held_since(struct list *list, int64_t before_ms)
{
    while (!list_is_empty(list) &&
           LIST_ITEM(list->next, struct held_call, link)->since_ms <= before_ms) {
        struct held_call *held = LIST_ITEM(list_take_first(list), struct held_call, link);
        tier_messages_reply_empty(held->call);
        free(held);
    }
}

static bool send_news(struct keeper *keeper, struct rpc_call *call, const struct tier_job *job,
                      uint64_t known_version)
{
    if (!job || !job->roster || job->roster->version == known_version)
        return false;
    if (!keeper->news || keeper->news_job != job->id ||
        keeper->news_version != job->roster->version) {
        rpc_packed_destroy(keeper->news);
        keeper->news = tier_messages_pack_leases(job);
        keeper->news_job = job->id;
        keeper->news_version = job->roster->version;
    }
    rpc_call_reply_packed(call, keeper->news);
    return true;
}

static void wake_readers(struct keeper *keeper)
{
    struct error stopped;
    enum status st = tier_check_running(keeper->tier, &stopped);
    LIST_EACH (link, &keeper->held_readers) {
        struct held_call *held = LIST_ITEM(link, struct held_call, link);
        if (st != STATUS_OK)
            rpc_call_fail(held->call, &stopped);
        if (st != STATUS_OK || send_news(keeper, held->call, tier_find_job(keeper->tier, held->job),
                                         held->known_version))
            forget(held);
    }
}

static void wake_workers(struct keeper *keeper)
{
    LIST_EACH (link, &keeper->held_workers) {
        struct held_call *held = LIST_ITEM(link, struct held_call, link);
        struct error err;
        if (tier_watch(keeper->tier, held->since_ms, held->uptime_ms, &err) != STATUS_OK) {
            rpc_call_fail(held->call, &err);
            forget(held);
        }
    }
}

struct tier *keeper_lock(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->lock);
    return keeper->tier;
}

void keeper_unlock(struct keeper *keeper)
{
    struct tier_actions actions = tier_take_actions(keeper->tier);
    for (size_t i = 0; i < actions.notes.count; i++)
        log_info("%s", actions.notes.items[i]);
    string_list_free(&actions.notes);
    /* Readers first, so that they know why their workers vanish. */
    if (actions.wake_readers)
        wake_readers(keeper);
    if (actions.wake_workers)
        wake_workers(keeper);
    if (actions.exit)
        keeper->on_exit(keeper->context);
    pthread_mutex_unlock(&keeper->lock);
}

static void hold(const struct keeper *keeper, struct list *list, struct held_call call)
{
    if (keeper->closed) {
        tier_messages_reply_empty(call.call);
        return;
    }
    struct held_call *held = alloc_copy(&call, sizeof call);
    held->since_ms = clock_now_ms();
    list_init(&held->link);
    list_move_last(list, &held->link);
}

void keeper_hold_reader(struct keeper *keeper, struct rpc_call *call, const struct tier_job *job,
                        uint64_t known_version)
{
    if (!send_news(keeper, call, job, known_version))
        hold(keeper, &keeper->held_readers,
             (struct held_call){.call = call, .job = job->id, .known_version = known_version});
}

void keeper_hold_worker(struct keeper *keeper, struct rpc_call *call, int64_t uptime_ms)
{
    hold(keeper, &keeper->held_workers, (struct held_call){.call = call, .uptime_ms = uptime_ms});
}

void keeper_tick(struct keeper *keeper)
{
    struct tier *tier = keeper_lock(keeper);
    int64_t now_ms = clock_now_ms();
    if (now_ms - keeper->ticked_ms >= PAUSE_MS)
        tier_excuse_silence(tier, now_ms);
    keeper->ticked_ms = now_ms;
    release_held_since(&keeper->held_readers, now_ms - PROTOCOL_READER_HOLD_MS);
    release_held_since(&keeper->held_workers, now_ms - PROTOCOL_WORKER_HOLD_MS);
    tier_tick(tier, now_ms);
    keeper_unlock(keeper);
}

void keeper_close(struct keeper *keeper)
{
    keeper_lock(keeper);
    keeper->closed = true;
    release_held_since(&keeper->held_readers, INT64_MAX);
    release_held_since(&keeper->held_workers, INT64_MAX);
    keeper_unlock(keeper);
}
