#include "worker/tensorflow/tasks/tasks.h"

#include <pthread.h>
#include <search.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/compare.h"
#include "common/base/heap.h"
#include "common/base/list.h"
#include "common/base/thread.h"

enum {
    REVIEW_MS = 1000,
    /* After such a gap between reviews, the dispatcher may have given this worker up. The calls
     * that were sent meanwhile arrive within BACKLOG_MS. */
    LAPSE_MS = 1800,
    BACKLOG_MS = 500,
    REVIEW_TIMEOUT_MS = 5000,
    REFUSAL_PAUSE_MS = 100, /* the client asks again at once */
    /* With no word from the dispatcher, for a task that nobody reads. */
    IDLE_MS_MAX = 600000,
};

struct task {
    int64_t id; /* first, so that a bare id serves as a key */
    struct tasks *owner;
    struct caller caller; /* the first to ask for it */
    struct list link;
    struct element_buffer *buffer;
    atomic_size_t holders;
    atomic_bool cancelled;
    bool is_done;
    int64_t asked_ms;
};

struct tasks {
    struct task_settings settings;
    struct rpc_client *rpc;
    pthread_t reviewer;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    void *tree;
    struct list all;
    size_t count, running;
    bool has_news, has_freed;
    int64_t reviewed_ms, lapsed_ms;
    struct error *stopped;
};

static const struct error gone = {STATUS_UNAVAILABLE, "this worker does not have the task"};

static struct task *find(const struct tasks *tasks, int64_t id)
{
    struct task *const *node = tfind(&id, &tasks->tree, compare_u64);
    return node ? *node : NULL;
}

static void release(struct task *task)
{
    if (--task->holders > 0)
        return;
    element_buffer_destroy(task->buffer);
    free(task);
}

static void end_task(struct tasks *tasks, int64_t id, const struct error *cause)
{
    pthread_mutex_lock(&tasks->lock);
    struct task *task = find(tasks, id);
    if (task) {
        tdelete(task, &tasks->tree, compare_u64);
        list_remove(&task->link);
        tasks->count--;
    }
    pthread_mutex_unlock(&tasks->lock);
    if (!task)
        return;
    element_buffer_close(task->buffer, cause);
    task->cancelled = true;
    release(task);
}

static void on_done(void *context)
{
    struct task *task = context;
    pthread_mutex_lock(&task->owner->lock);
    task->is_done = task->owner->has_news = true;
    pthread_cond_broadcast(&task->owner->changed);
    pthread_mutex_unlock(&task->owner->lock);
}

static void *run_task(void *argument)
{
    struct task *task = argument;
    struct tasks *tasks = task->owner;
    pthread_setname_np(pthread_self(), "pipeline");
    if (!task_run(&tasks->settings, task->id, task->caller, task->buffer, &task->cancelled) &&
        !task->cancelled) {
        usleep(REFUSAL_PAUSE_MS * 1000);
        end_task(tasks, task->id, &gone);
    }
    release(task);
    pthread_mutex_lock(&tasks->lock);
    tasks->running--;
    tasks->has_freed = true;
    pthread_cond_broadcast(&tasks->changed);
    pthread_mutex_unlock(&tasks->lock);
    return NULL;
}

static bool start_thread(struct task *task)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, task->owner->settings.stack_bytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(&thread, &attributes, run_task, task);
    pthread_attr_destroy(&attributes);
    return failure == 0;
}

/* With the lock. NULL if there can be no more. */
static struct task *start_task(struct tasks *tasks, int64_t id, struct caller caller)
{
    struct task *task = ALLOC(struct task);
    *task = (struct task){.id = id, .owner = tasks, .caller = caller, .holders = 2};
    task->buffer = element_buffer_create(on_done, task);
    if (tasks->running == TASKS_RUNNING_MAX || !start_thread(task)) {
        element_buffer_destroy(task->buffer);
        free(task);
        return NULL;
    }
    const void *node = tsearch(task, &tasks->tree, compare_u64);
    ASSERT(node);
    list_init(&task->link);
    list_move_last(&tasks->all, &task->link);
    tasks->count++;
    if (++tasks->running > TASKS_RUNNING_MAX / 2) { /* many may be unwanted by now */
        tasks->has_news = true;
        pthread_cond_broadcast(&tasks->changed);
    }
    return task;
}

/* With the lock. */
static void notice_lapse(struct tasks *tasks, int64_t now_ms)
{
    if (now_ms - tasks->reviewed_ms > LAPSE_MS)
        tasks->lapsed_ms = now_ms;
}

static void on_get_element(void *context, struct rpc_call *call, const ProtobufCMessage *body)
{
    struct tasks *tasks = context;
    const Tfdata__ElementRequest *request = (const void *)body;
    pthread_mutex_lock(&tasks->lock);
    int64_t now_ms = clock_now_ms();
    notice_lapse(tasks, now_ms);
    bool is_current = now_ms - tasks->lapsed_ms > BACKLOG_MS;
    const struct error *stopped = tasks->stopped;
    struct task *task = stopped ? NULL : find(tasks, request->task);
    if (!task && !stopped)
        task = start_task(tasks, request->task, rpc_call_caller(call));
    if (task) {
        task->holders++;
        task->asked_ms = now_ms;
    }
    size_t running = tasks->running;
    pthread_mutex_unlock(&tasks->lock);
    if (task) {
        element_buffer_ask(task->buffer, call, request, is_current);
        release(task);
        return;
    }
    struct error full;
    error_format(&full, STATUS_LIMIT, "a worker runs at most %zu pipelines at once%s", running,
                 running < TASKS_RUNNING_MAX
                     ? " within its limits on memory and threads; lower --cache_mb, or see ulimit"
                     : "");
    rpc_call_fail(call, stopped ? stopped : &full);
}

void tasks_start(struct tasks *tasks, int64_t id)
{
    pthread_mutex_lock(&tasks->lock);
    if (!tasks->stopped && !find(tasks, id))
        start_task(tasks, id, (struct caller){0});
    pthread_mutex_unlock(&tasks->lock);
}

struct rpc_route tasks_route(struct tasks *tasks)
{
    return (struct rpc_route){&tf_get_element, on_get_element, tasks};
}

/* With the lock, which it lets go of meanwhile. */
static void review(struct tasks *tasks)
{
    Millrace__ReviewRequest request = MILLRACE__REVIEW_REQUEST__INIT;
    request.running = ALLOC_ARRAY(int64_t, 3 * tasks->count);
    request.done = request.running + tasks->count;
    int64_t *idle = request.done + tasks->count;
    size_t idle_count = 0;
    LIST_EACH (link, &tasks->all) {
        const struct task *task = LIST_ITEM(link, struct task, link);
        *(task->is_done ? &request.done[request.n_done++] : &request.running[request.n_running++]) =
            task->id;
        if (clock_now_ms() - task->asked_ms > IDLE_MS_MAX)
            idle[idle_count++] = task->id;
    }
    struct rpc_result result;
    rpc_client_start(tasks->rpc, tasks->settings.dispatcher, &protocol_review_tasks, &request.base,
                     REVIEW_TIMEOUT_MS, 0);
    pthread_mutex_unlock(&tasks->lock);
    while (!rpc_client_wait(tasks->rpc, REVIEW_TIMEOUT_MS, &result))
        continue;
    const Millrace__ReviewReply *reply = (const void *)result.reply.body;
    for (size_t i = 0; i < (reply ? reply->n_unwanted : idle_count); i++)
        end_task(tasks, reply ? reply->unwanted[i] : idle[i], &gone);
    rpc_message_free(&result.reply);
    free(request.running);
    pthread_mutex_lock(&tasks->lock);
}

/* With the lock, which it lets go of meanwhile. While there are tasks, they will use the memory. */
static void shrink_if_idle(struct tasks *tasks)
{
    if (!tasks->has_freed || tasks->count + tasks->running > 0)
        return;
    tasks->has_freed = false;
    pthread_mutex_unlock(&tasks->lock);
    heap_give_back();
    pthread_mutex_lock(&tasks->lock);
}

static void *review_now_and_then(void *argument)
{
    struct tasks *tasks = argument;
    pthread_mutex_lock(&tasks->lock);
    while (!tasks->stopped) {
        shrink_if_idle(tasks);
        tasks->has_news = false;
        if (tasks->count > 0)
            review(tasks);
        notice_lapse(tasks, clock_now_ms());
        tasks->reviewed_ms = clock_now_ms();
        int64_t until_ms = tasks->reviewed_ms + REVIEW_MS;
        while (!tasks->stopped && !tasks->has_news &&
               thread_wait_until(&tasks->changed, &tasks->lock, until_ms))
            continue;
    }
    pthread_mutex_unlock(&tasks->lock);
    return NULL;
}

struct tasks *tasks_create(const struct task_settings *settings)
{
    struct tasks *tasks = ALLOC(struct tasks);
    tasks->settings = *settings;
    tasks->rpc = rpc_client_create(settings->credentials);
    pthread_mutex_init(&tasks->lock, NULL);
    pthread_cond_init(&tasks->changed, NULL);
    list_init(&tasks->all);
    tasks->reviewed_ms = clock_now_ms();
    int failure = pthread_create(&tasks->reviewer, NULL, review_now_and_then, tasks);
    ASSERT(failure == 0);
    return tasks;
}

void tasks_stop(struct tasks *tasks, const struct error *cause)
{
    pthread_mutex_lock(&tasks->lock);
    tasks->stopped = alloc_copy(cause, sizeof *cause);
    rpc_client_cancel_all(tasks->rpc);
    pthread_cond_broadcast(&tasks->changed);
    while (tasks->count > 0) {
        int64_t id = LIST_ITEM(tasks->all.next, struct task, link)->id;
        pthread_mutex_unlock(&tasks->lock);
        end_task(tasks, id, cause);
        pthread_mutex_lock(&tasks->lock);
    }
    while (tasks->running > 0)
        pthread_cond_wait(&tasks->changed, &tasks->lock);
    pthread_mutex_unlock(&tasks->lock);
    pthread_join(tasks->reviewer, NULL);
}

void tasks_destroy(struct tasks *tasks)
{
    if (!tasks)
        return;
    rpc_client_destroy(tasks->rpc);
    pthread_cond_destroy(&tasks->changed);
    pthread_mutex_destroy(&tasks->lock);
    free(tasks->stopped);
    free(tasks);
}
