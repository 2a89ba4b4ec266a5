#include "worker/tensorflow/tasks/outlet.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/list.h"
#include "common/base/minmax.h"

enum {
    /* The most that is made before it is asked for. Making goes on at half of either. */
    AHEAD_ELEMENTS = 256,
    AHEAD_BYTES = 4 << 20,
    PORTION_COST_BYTES = 512, /* besides its own */
    CURRENT_NS = 1000000000,
};

/* An element, or the error in its place. */
struct portion {
    atomic_int holders;
    struct rpc_packed *reply;
    struct error *failure;
    uint64_t bytes_before; /* of all earlier ones */
};

struct waiter {
    struct list link;
    struct rpc_call *call;
    const Tfdata__ElementRequest *request;
    int64_t since_ns;
    bool is_current;
    /* Its answer; with neither, the end. */
    struct portion *portion;
    struct error *failure;
};

struct outlet {
    void (*on_done)(void *context);
    void *context;
    atomic_bool said_done;

    pthread_mutex_t lock;
    pthread_cond_t wanted;
    bool is_open, has_ended;
    struct error *closed;
    struct turns turns;
    size_t cache_bytes;
    struct list waiters;
    struct portion **ring;
    size_t capacity;
    uint64_t first, end, asked_end, bytes;
};

struct outlet *outlet_create(void (*on_done)(void *context), void *context)
{
    struct outlet *outlet = ALLOC(struct outlet);
    outlet->on_done = on_done;
    outlet->context = context;
    pthread_mutex_init(&outlet->lock, NULL);
    pthread_cond_init(&outlet->wanted, NULL);
    list_init(&outlet->waiters);
    return outlet;
}

void outlet_destroy(struct outlet *outlet)
{
    turns_free(&outlet->turns);
    pthread_cond_destroy(&outlet->wanted);
    pthread_mutex_destroy(&outlet->lock);
    free(outlet->closed);
    free(outlet->ring);
    free(outlet);
}

static void release(struct portion *portion)
{
    if (!portion || --portion->holders > 0)
        return;
    rpc_packed_destroy(portion->reply);
    free(portion->failure);
    free(portion);
}

static struct portion **slot(const struct outlet *outlet, uint64_t index)
{
    return &outlet->ring[index % outlet->capacity];
}

static uint64_t bytes_from(const struct outlet *outlet, uint64_t index)
{
    return index < outlet->end ? outlet->bytes - (*slot(outlet, index))->bytes_before : 0;
}

static bool is_ahead(const struct outlet *outlet, int divisor)
{
    return outlet->end >= outlet->asked_end + AHEAD_ELEMENTS / divisor ||
           bytes_from(outlet, outlet->asked_end) >= (uint64_t)(AHEAD_BYTES / divisor);
}

static bool is_oldest_spare(const struct outlet *outlet)
{
    if (outlet->turns.mode != TURNS_CACHED)
        return outlet->first < outlet->turns.needed_from;
    return outlet->first + 1 < outlet->asked_end &&
           bytes_from(outlet, outlet->first) > outlet->cache_bytes;
}

/* False if it must wait. */
static bool find_answer(struct outlet *outlet, struct waiter *waiter)
{
    struct error err;
    uint64_t index = 0;
    enum status st =
        outlet->closed || !outlet->is_open
            ? STATUS_UNAVAILABLE
            : turns_choose(&outlet->turns, waiter->request, outlet->first, &index, &err);
    if (st == STATUS_OK) {
        outlet->asked_end = max_u64(outlet->asked_end, index + 1);
        if (index < outlet->end) {
            waiter->portion = *slot(outlet, index);
            waiter->portion->holders++;
            turns_note_given(&outlet->turns, waiter->request, index);
            return true;
        }
        if (!outlet->has_ended || outlet->turns.mode != TURNS_COORDINATED)
            return outlet->has_ended;
        st = error_set(&err, STATUS_CHANGED,
                       "coordinated reads need a dataset without end; use repeat()");
    }
    if (st == STATUS_UNAVAILABLE && !outlet->closed)
        return false;
    waiter->failure = alloc_copy(outlet->closed ? outlet->closed : &err, sizeof err);
    return true;
}

/* A client counts an end even from a task that it has dropped meanwhile, and would then stop one
 * task short. So a call that may be that old is told to ask again, which a dropped task does not.
 */
static bool may_hear_of_end(const struct waiter *waiter)
{
    return waiter->is_current && clock_now_ns() - waiter->since_ns < CURRENT_NS;
}

static void answer(struct outlet *outlet, struct waiter *waiter)
{
    const struct error *failure = waiter->portion ? waiter->portion->failure : waiter->failure;
    Tfdata__ElementReply end = TFDATA__ELEMENT_REPLY__INIT;
    if (failure) {
        rpc_call_fail(waiter->call, failure);
    } else if (waiter->portion) {
        rpc_call_reply_packed(waiter->call, waiter->portion->reply);
    } else {
        end.ended = may_hear_of_end(waiter);
        end.skipped = !end.ended;
        rpc_call_reply(waiter->call, &end.base);
        if (end.ended && !atomic_exchange(&outlet->said_done, true))
            outlet->on_done(outlet->context);
    }
    release(waiter->portion);
    free(waiter->failure);
    free(waiter);
}

/* Answers whom it can. Sending takes a while, so that is done without the lock. */
static void serve_and_unlock(struct outlet *outlet)
{
    struct list ready;
    list_init(&ready);
    /* One that is answered may close a round, for which an earlier one waits. */
    for (uint64_t before = UINT64_MAX; before != outlet->turns.needed_from;) {
        before = outlet->turns.needed_from;
        LIST_EACH (link, &outlet->waiters)
            if (find_answer(outlet, LIST_ITEM(link, struct waiter, link)))
                list_move_last(&ready, link);
    }
    while (outlet->first < outlet->end && (outlet->closed || is_oldest_spare(outlet)))
        release(*slot(outlet, outlet->first++));
    bool wakes = outlet->closed || !is_ahead(outlet, 2);
    pthread_mutex_unlock(&outlet->lock);
    if (wakes)
        pthread_cond_signal(&outlet->wanted);
    LIST_EACH (link, &ready)
        answer(outlet, LIST_ITEM(link, struct waiter, link));
}

void outlet_ask(struct outlet *outlet, struct rpc_call *call, const Tfdata__ElementRequest *request,
                bool is_current)
{
    struct waiter *waiter = ALLOC(struct waiter);
    *waiter = (struct waiter){
        .call = call, .request = request, .since_ns = clock_now_ns(), .is_current = is_current};
    list_init(&waiter->link);
    pthread_mutex_lock(&outlet->lock);
    list_move_last(&outlet->waiters, &waiter->link);
    serve_and_unlock(outlet);
}

int64_t outlet_waited_ns(struct outlet *outlet)
{
    int64_t waited_ns = 0;
    pthread_mutex_lock(&outlet->lock);
    if (!list_is_empty(&outlet->waiters))
        waited_ns = clock_now_ns() - LIST_ITEM(outlet->waiters.next, struct waiter, link)->since_ns;
    pthread_mutex_unlock(&outlet->lock);
    return waited_ns;
}

void outlet_open(struct outlet *outlet, enum turns_mode mode, uint32_t consumers,
                 size_t cache_bytes)
{
    pthread_mutex_lock(&outlet->lock);
    turns_init(&outlet->turns, mode, consumers);
    outlet->cache_bytes = cache_bytes;
    outlet->is_open = true;
    serve_and_unlock(outlet);
}

static void make_room(struct outlet *outlet)
{
    if (outlet->end - outlet->first < outlet->capacity)
        return;
    size_t capacity = max_u64(16, 2 * outlet->capacity);
    struct portion **ring = ALLOC_ARRAY(struct portion *, capacity);
    for (uint64_t index = outlet->first; index < outlet->end; index++)
        ring[index % capacity] = *slot(outlet, index);
    free(outlet->ring);
    outlet->ring = ring;
    outlet->capacity = capacity;
}

bool outlet_put(struct outlet *outlet, struct rpc_packed *reply, size_t bytes,
                const struct error *failure)
{
    struct portion *portion = ALLOC(struct portion);
    portion->holders = 1;
    portion->reply = reply;
    portion->failure = failure ? alloc_copy(failure, sizeof *failure) : NULL;
    pthread_mutex_lock(&outlet->lock);
    make_room(outlet);
    portion->bytes_before = outlet->bytes;
    outlet->bytes += PORTION_COST_BYTES + (failure ? sizeof *failure : bytes);
    *slot(outlet, outlet->end++) = portion;
    serve_and_unlock(outlet);

    pthread_mutex_lock(&outlet->lock);
    while (!outlet->closed && is_ahead(outlet, 1))
        pthread_cond_wait(&outlet->wanted, &outlet->lock);
    bool is_wanted = !outlet->closed;
    pthread_mutex_unlock(&outlet->lock);
    return is_wanted;
}

void outlet_end(struct outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    outlet->has_ended = true;
    serve_and_unlock(outlet);
}

void outlet_close(struct outlet *outlet, const struct error *cause)
{
    pthread_mutex_lock(&outlet->lock);
    if (!outlet->closed)
        outlet->closed = alloc_copy(cause, sizeof *cause);
    serve_and_unlock(outlet);
}
