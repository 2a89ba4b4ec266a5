/* fetch.h: keeps one rank's records coming, ahead of its steps. Pure, and not thread-safe: leases,
 * replies and the time come in, and requests go out. A request that fails is asked again, until
 * the workers agree that it cannot be answered. */
#pragma once

#include "client/core/fetch_group.h"
#include "client/core/routes.h"

/* A FileRead of proto/millrace.proto. Its pointers hold during the call to `send`. */
struct fetch_request {
    uint64_t tag; /* never 0 */
    uint32_t shard;
    uint64_t epoch;
    const uint64_t *records;
    size_t record_count;
    uint64_t count_to, keep_from;
    uint32_t lanes, lane;
};

enum {
    FETCH_CALL_REQUESTS_MAX = ROUTES_CALL_LOAD
};

/* A call costs as much as reading a hundred records, so requests for small files share one. */
struct fetch_call {
    const char *worker;
    int64_t timeout_ms;
    struct fetch_request requests[FETCH_CALL_REQUESTS_MAX];
    size_t count;
};

struct fetch_settings {
    struct plan_settings plan;
    size_t prefetch_bytes;
    size_t transformed_bytes; /* of each record's rows that workers have to make, or 0 */
    uint32_t skip_corrupt;
    void (*send)(void *context, const struct fetch_call *call);
    /* The requests in flight to this worker are given up; their answers would be ignored. */
    void (*hang_up)(void *context, const char *worker);
    void *context;
};

struct fetch_reply {
    struct shard_length length;
    struct reply_rows *reply_rows; /* NULL if there are no rows */
    bool stalled;                  /* the worker got nowhere with the shard */
    const char *truncation;        /* why the shard ends early, or NULL */
};

struct fetch_step {
    uint64_t epoch, step, first;
    uint32_t count;
    uint64_t global_count;
    uint64_t consumed; /* of the epoch, over all ranks, once this step is done */
    /* These hold, unchanged, until the next fetch_next. */
    const struct row *rows;
    const struct record_address *addresses;
    const struct manifest *manifest;
};

enum fetch_outcome {
    FETCH_STEP,
    FETCH_END_OF_EPOCH, /* of step->epoch */
    FETCH_END,
    FETCH_WAIT,
    FETCH_FAILED,
};

struct fetch;

struct fetch *fetch_create(const struct fetch_settings *settings);
void fetch_destroy(struct fetch *fetch);
struct plan *fetch_plan(struct fetch *fetch);

/* Events. Follow them with fetch_poll. */
void fetch_on_leases(struct fetch *fetch, const struct lease_table *table);
/* Takes over its rows. */
void fetch_on_reply(struct fetch *fetch, int64_t now_ms, uint64_t tag,
                    const struct fetch_reply *reply);
/* The call ended well, before it got to this request. */
void fetch_on_unanswered(struct fetch *fetch, uint64_t tag);
void fetch_on_failure(struct fetch *fetch, int64_t now_ms, uint64_t tag, const struct error *cause);

/* Plans ahead, and sends what can be sent. Also call it every 50 ms or so, to time the workers. */
void fetch_poll(struct fetch *fetch, int64_t now_ms);

/* Bad data is reported only once the steps that were planned before it have been taken. */
enum fetch_outcome fetch_next(struct fetch *fetch, int64_t now_ms, struct fetch_step *step,
                              struct error *err);
/* Has every shard counted; FETCH_END once they are. */
enum fetch_outcome fetch_count(struct fetch *fetch, int64_t now_ms, struct error *err);

/* Says, once for each, why shards have ended early. The caller frees the list. */
struct string_list fetch_take_truncations(struct fetch *fetch);

/* Names the worker that is being waited for, and why. False if there is no worker at all. */
bool fetch_describe_wait(const struct fetch *fetch, struct error *out);
