/* ledger.h: TensorFlow's jobs, their iterations (epochs) and the clients of those. Pure, and not
 * thread-safe. Adapters may read its fields, and change none. */
#pragma once

#include "common/base/random.h"
#include "common/rpc/tf_protocol.h"
#include "dispatcher/core/tier.h"
#include "dispatcher/tensorflow/registry.h"

enum {
    LEDGER_JOBS_MAX = 10000,
    LEDGER_ITERATIONS_MAX = 10000,
    LEDGER_CLIENTS_MAX = 100000,
    /* Of a shared job, that all clients have left unfinished. Each keeps a pipeline on the workers.
     */
    LEDGER_ABANDONED_MAX = 16,
    /* A client sends no heartbeat between making its iterator and first using it. */
    LEDGER_UNHEARD_TIMES = 30,
};

enum entry_kind {
    ENTRY_JOB,
    ENTRY_ITERATION,
    ENTRY_CLIENT,
    ENTRY_TASK,
    ENTRY_KINDS
};

/* What each thing with an id starts with. */
struct ledger_entry {
    int64_t id;
    enum entry_kind kind;
    struct list link; /* among its kind, or for a task, in its iteration */
    int64_t used_ms;
};

struct job_terms {
    enum sharding_policy policy;
    uint32_t consumers; /* 0 unless its reads are coordinated */
    bool cross_trainer_cache;
    bool targets_any; /* its clients read even from tasks that are marked as colocated */
};

struct tf_job {
    struct ledger_entry entry;
    char *name; /* NULL if it is not shared */
    struct registered *dataset;
    struct job_terms terms;
    size_t iteration_count;
};

struct deal_point {
    uint64_t pass, next;
};

/* A worker that cannot read an iteration's files, until it has recovered or is restarted. */
struct decliner {
    uint64_t incarnation, recoveries;
};

struct tf_iteration {
    struct ledger_entry entry;
    struct tf_job *job;
    uint64_t repetition, seed;
    size_t client_count;
    struct list tasks;
    uint64_t workers_version; /* of the tier, when its tasks were last assigned */
    uint32_t shares;
    uint32_t numbered; /* tasks, where there are no shares */
    bool any_done, any_lost;
    struct deal_point *points;
    size_t point_count;
    struct decliner *decliners;
    size_t decliner_count;
};

struct tf_client {
    struct ledger_entry entry;
    struct tf_iteration *iteration;
    uint64_t heartbeats;
};

struct tf_task {
    struct ledger_entry entry;
    struct tf_iteration *iteration;
    char *address;
    uint64_t incarnation;
    uint32_t share;
    bool is_listed; /* its worker is alive */
    bool is_empty, is_done, is_declined;
    uint64_t claim_serial, claim_first, claim_count;
};

struct ledger {
    int64_t timeout_ms, next_id;
    struct random random;
    void *tree;
    struct list entries[ENTRY_KINDS];
    size_t counts[ENTRY_KINDS];
    struct string_list notes, warnings; /* for the caller to log and free */
};

/* The seed should differ from one dispatcher to the next. */
void ledger_init(struct ledger *ledger, int64_t timeout_ms, uint64_t seed);
void ledger_free(struct ledger *ledger);

/* Never the same twice. */
int64_t ledger_new_id(struct ledger *ledger);
/* NULL if there is none of that kind. */
void *ledger_find(const struct ledger *ledger, enum entry_kind kind, int64_t id);

/* A name that is in use gives that job, whatever its dataset. */
MUST_USE enum status ledger_open_job(struct ledger *ledger, int64_t now_ms, const char *name,
                                     struct registered *dataset, const struct job_terms *terms,
                                     int64_t *id, struct error *err);
MUST_USE enum status ledger_join(struct ledger *ledger, int64_t now_ms, int64_t job,
                                 int64_t repetition, int64_t *client, struct error *err);
MUST_USE enum status ledger_heartbeat(struct ledger *ledger, int64_t now_ms, int64_t id,
                                      struct tf_client **client, struct error *err);
void ledger_release(struct ledger *ledger, int64_t now_ms, int64_t client);
void ledger_tick(struct ledger *ledger, int64_t now_ms);

/* For assignment.c. */
struct tf_task *ledger_add_task(struct ledger *ledger, struct tf_iteration *iteration,
                                const struct worker_report *worker);
void ledger_remove_task(struct ledger *ledger, struct tf_task *task);
