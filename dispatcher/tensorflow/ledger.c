#include "dispatcher/tensorflow/ledger.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

#include "common/base/alloc.h"

#define note(ledger, ...) string_list_adopt(&(ledger)->notes, alloc_format(__VA_ARGS__))

static int compare_ids(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void ledger_init(struct ledger *ledger, int64_t timeout_ms, uint64_t seed)
{
    *ledger = (struct ledger){.timeout_ms = timeout_ms, .random = {seed}};
    /* Far from the last dispatcher's, whose clients may still call. */
    ledger->next_id = 1 + (int64_t)(random_next(&ledger->random) >> 16);
    for (int kind = 0; kind < ENTRY_KINDS; kind++)
        list_init(&ledger->entries[kind]);
}

int64_t ledger_new_id(struct ledger *ledger)
{
    return ledger->next_id++;
}

void *ledger_find(const struct ledger *ledger, enum entry_kind kind, int64_t id)
{
    struct ledger_entry *const *node = tfind(&id, &ledger->tree, compare_ids);
    return node && (*node)->kind == kind ? *node : NULL;
}

static void *add_entry(struct ledger *ledger, enum entry_kind kind, size_t size, int64_t now_ms)
{
    struct ledger_entry *entry = alloc_zeroed(1, size);
    *entry = (struct ledger_entry){.id = ledger_new_id(ledger), .kind = kind, .used_ms = now_ms};
    list_init(&entry->link);
    list_move_last(&ledger->entries[kind], &entry->link);
    const void *node = tsearch(entry, &ledger->tree, compare_ids);
    ASSERT(node);
    ledger->counts[kind]++;
    return entry;
}

static void remove_entry(struct ledger *ledger, struct ledger_entry *entry)
{
    tdelete(entry, &ledger->tree, compare_ids);
    list_remove(&entry->link);
    ledger->counts[entry->kind]--;
    free(entry);
}

static void *entry_at(struct list *link)
{
    return LIST_ITEM(link, struct ledger_entry, link);
}

/* Jobs */

static enum status check_terms(const struct tf_job *job, const struct job_terms *terms,
                               struct error *err)
{
    const char *differing = job->terms.policy != terms->policy             ? "processing_mode"
                            : job->terms.consumers != terms->consumers     ? "num_consumers"
                            : job->terms.targets_any != terms->targets_any ? "target_workers"
                            : job->terms.cross_trainer_cache != terms->cross_trainer_cache
                                ? "cross_trainer_cache"
                                : NULL;
    if (!differing)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, "the job '%.200s' is running with another %s", job->name,
                     differing);
}

enum status ledger_open_job(struct ledger *ledger, int64_t now_ms, const char *name,
                            struct registered *dataset, const struct job_terms *terms, int64_t *id,
                            struct error *err)
{
    LIST_EACH (link, &ledger->entries[ENTRY_JOB]) {
        struct tf_job *job = entry_at(link);
        if (name && job->name && strcmp(job->name, name) == 0) {
            job->entry.used_ms = now_ms;
            *id = job->entry.id;
            return check_terms(job, terms, err);
        }
    }
    if (ledger->counts[ENTRY_JOB] == LEDGER_JOBS_MAX)
        return error_set(err, STATUS_LIMIT, "a tier runs at most %d TensorFlow jobs",
                         LEDGER_JOBS_MAX);
    struct tf_job *job = add_entry(ledger, ENTRY_JOB, sizeof *job, now_ms);
    job->name = name ? alloc_string(name) : NULL;
    job->dataset = dataset;
    job->terms = *terms;
    dataset->users++;
    *id = job->entry.id;
    return STATUS_OK;
}

static void remove_job(struct ledger *ledger, struct tf_job *job)
{
    job->dataset->users--;
    free(job->name);
    remove_entry(ledger, &job->entry);
}

/* Tasks */

struct tf_task *ledger_add_task(struct ledger *ledger, struct tf_iteration *iteration,
                                const struct worker_report *worker)
{
    struct tf_task *task = add_entry(ledger, ENTRY_TASK, sizeof *task, 0);
    list_move_last(&iteration->tasks, &task->entry.link);
    task->iteration = iteration;
    task->address = alloc_string(worker->address);
    task->incarnation = worker->incarnation;
    task->is_listed = true;
    return task;
}

void ledger_remove_task(struct ledger *ledger, struct tf_task *task)
{
    free(task->address);
    remove_entry(ledger, &task->entry);
}

/* Iterations */

static struct tf_iteration *find_iteration(struct ledger *ledger, const struct tf_job *job,
                                           uint64_t repetition)
{
    LIST_EACH (link, &ledger->entries[ENTRY_ITERATION]) {
        struct tf_iteration *iteration = entry_at(link);
        if (iteration->job == job && iteration->repetition == repetition)
            return iteration;
    }
    return NULL;
}

static struct tf_iteration *add_iteration(struct ledger *ledger, int64_t now_ms, struct tf_job *job,
                                          uint64_t repetition)
{
    struct tf_iteration *iteration = add_entry(ledger, ENTRY_ITERATION, sizeof *iteration, now_ms);
    iteration->job = job;
    iteration->repetition = repetition;
    iteration->seed = random_next(&ledger->random);
    list_init(&iteration->tasks);
    job->iteration_count++;
    note(ledger, "TensorFlow job %" PRId64 "%s%.200s began epoch %" PRIu64 " of dataset %.200s",
         job->entry.id, job->name ? " " : "", job->name ? job->name : "", repetition + 1,
         job->dataset->id);
    return iteration;
}

static void remove_iteration(struct ledger *ledger, struct tf_iteration *iteration)
{
    struct tf_job *job = iteration->job;
    LIST_EACH (link, &iteration->tasks)
        ledger_remove_task(ledger, entry_at(link));
    free(iteration->points);
    free(iteration->decliners);
    remove_entry(ledger, &iteration->entry);
    if (--job->iteration_count == 0 && !job->name)
        remove_job(ledger, job);
}

static bool is_abandoned(const struct tf_iteration *iteration)
{
    LIST_EACH (link, &iteration->tasks)
        if (!((const struct tf_task *)entry_at(link))->is_done)
            return iteration->client_count == 0;
    return false;
}

static void trim_abandoned(struct ledger *ledger, const struct tf_job *job)
{
    struct tf_iteration *oldest = NULL;
    size_t count = 0;
    LIST_EACH (link, &ledger->entries[ENTRY_ITERATION]) {
        struct tf_iteration *iteration = entry_at(link);
        if (iteration->job == job && is_abandoned(iteration) && count++ == 0)
            oldest = iteration;
    }
    if (count > LEDGER_ABANDONED_MAX)
        remove_iteration(ledger, oldest);
}

/* Clients */

enum status ledger_join(struct ledger *ledger, int64_t now_ms, int64_t job, int64_t repetition,
                        int64_t *client, struct error *err)
{
    struct tf_job *found = ledger_find(ledger, ENTRY_JOB, job);
    if (!found)
        return error_set(err, STATUS_NOT_FOUND, "there is no job %" PRId64, job);
    uint64_t from_zero = repetition > 0 ? (uint64_t)repetition - 1 : 0;
    struct tf_iteration *iteration = find_iteration(ledger, found, from_zero);
    if (ledger->counts[ENTRY_CLIENT] == LEDGER_CLIENTS_MAX ||
        (!iteration && ledger->counts[ENTRY_ITERATION] == LEDGER_ITERATIONS_MAX))
        return error_set(err, STATUS_LIMIT,
                         "a tier has at most %d TensorFlow clients, in %d epochs",
                         LEDGER_CLIENTS_MAX, LEDGER_ITERATIONS_MAX);
    struct tf_client *joined = add_entry(ledger, ENTRY_CLIENT, sizeof *joined, now_ms);
    joined->iteration = iteration ? iteration : add_iteration(ledger, now_ms, found, from_zero);
    joined->iteration->client_count++;
    *client = joined->entry.id;
    return STATUS_OK;
}

enum status ledger_heartbeat(struct ledger *ledger, int64_t now_ms, int64_t id,
                             struct tf_client **client, struct error *err)
{
    *client = ledger_find(ledger, ENTRY_CLIENT, id);
    if (!*client)
        return error_set(
            err, STATUS_NOT_FOUND,
            "the dispatcher does not know this iterator: it was silent for longer than "
            "--tf_timeout, or the dispatcher has restarted");
    (*client)->entry.used_ms = now_ms;
    (*client)->heartbeats++;
    return STATUS_OK;
}

/* A shared iteration stays for a while, since its other clients may be yet to come. */
static void remove_client(struct ledger *ledger, int64_t now_ms, struct tf_client *client)
{
    struct tf_iteration *iteration = client->iteration;
    remove_entry(ledger, &client->entry);
    iteration->entry.used_ms = iteration->job->entry.used_ms = now_ms;
    if (--iteration->client_count > 0)
        return;
    if (iteration->job->name)
        trim_abandoned(ledger, iteration->job);
    else
        remove_iteration(ledger, iteration);
}

void ledger_release(struct ledger *ledger, int64_t now_ms, int64_t client)
{
    struct tf_client *found = ledger_find(ledger, ENTRY_CLIENT, client);
    if (found)
        remove_client(ledger, now_ms, found);
}

static void remove_idle(struct ledger *ledger, int64_t before_ms)
{
    LIST_EACH (link, &ledger->entries[ENTRY_ITERATION]) {
        struct tf_iteration *iteration = entry_at(link);
        if (iteration->client_count == 0 && iteration->entry.used_ms <= before_ms)
            remove_iteration(ledger, iteration);
    }
    LIST_EACH (link, &ledger->entries[ENTRY_JOB]) {
        struct tf_job *job = entry_at(link);
        if (job->iteration_count == 0 && job->entry.used_ms <= before_ms)
            remove_job(ledger, job);
    }
}

void ledger_tick(struct ledger *ledger, int64_t now_ms)
{
    LIST_EACH (link, &ledger->entries[ENTRY_CLIENT]) {
        struct tf_client *client = entry_at(link);
        int64_t times = client->heartbeats > 0 ? 1 : LEDGER_UNHEARD_TIMES;
        if (now_ms - client->entry.used_ms >= times * ledger->timeout_ms) {
            note(ledger, "a client of TensorFlow job %" PRId64 " fell silent",
                 client->iteration->job->entry.id);
            remove_client(ledger, now_ms, client);
        }
    }
    remove_idle(ledger, now_ms - ledger->timeout_ms);
}

void ledger_free(struct ledger *ledger)
{
    LIST_EACH (link, &ledger->entries[ENTRY_CLIENT])
        remove_client(ledger, 0, entry_at(link));
    remove_idle(ledger, INT64_MAX);
    string_list_free(&ledger->notes);
    string_list_free(&ledger->warnings);
}
