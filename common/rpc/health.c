#include "common/rpc/health.h"

#include <pthread.h>
#include <string.h>

#include "proto/health.pb-c.h"

#include "common/base/alloc.h"
#include "common/base/list.h"

#define SERVING_STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus serving_status;

enum method {
    METHOD_CHECK,
    METHOD_WATCH,
    METHOD_COUNT
};

enum tag_kind {
    TAG_ARRIVED,
    TAG_SENT,
    TAG_CLOSED,
    TAG_COUNT
};

/* A completion tag. */
struct tag {
    struct probe *probe;
    enum tag_kind kind;
};

/* One call. It is freed once none of its tags is pending. */
struct probe {
    struct tag tags[TAG_COUNT];
    int pending;
    enum method method;
    grpc_call *call;
    gpr_timespec deadline;
    grpc_metadata_array headers;
    grpc_byte_buffer *request, *reply;
    bool sending, answered;
    int cancelled;
    struct list watching;
};

struct health {
    grpc_server *server;
    grpc_completion_queue *queue;
    void *registered[METHOD_COUNT];
    char *service;
    pthread_t thread;
    bool reads_requests, started;

    pthread_mutex_t lock;
    struct list watchers;
    size_t watcher_count;
    bool stopping;
};

struct health *health_create(grpc_server *server, const char *method, bool reads_requests)
{
    static const char *const paths[] = {"/grpc.health.v1.Health/Check",
                                        "/grpc.health.v1.Health/Watch"};
    /* The server's own threads attend to the sockets. */
    const grpc_completion_queue_attributes attributes = {
        .version = 1, .cq_completion_type = GRPC_CQ_NEXT, .cq_polling_type = GRPC_CQ_NON_POLLING};
    struct health *health = ALLOC(struct health);
    health->server = server;
    health->reads_requests = reads_requests;
    health->service = alloc_format("%.*s", (int)strcspn(method + 1, "/"), method + 1);
    health->queue = grpc_completion_queue_create(grpc_completion_queue_factory_lookup(&attributes),
                                                 &attributes, NULL);
    grpc_server_register_completion_queue(server, health->queue, NULL);
    for (size_t i = 0; i < METHOD_COUNT; i++)
        health->registered[i] = grpc_server_register_method(
            server, paths[i], NULL,
            reads_requests ? GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER : GRPC_SRM_PAYLOAD_NONE, 0);
    pthread_mutex_init(&health->lock, NULL);
    list_init(&health->watchers);
    return health;
}

static void expect_probe(struct health *health, enum method method)
{
    struct probe *probe = ALLOC(struct probe);
    probe->method = method;
    probe->pending = 1;
    list_init(&probe->watching);
    for (enum tag_kind kind = 0; kind < TAG_COUNT; kind++)
        probe->tags[kind] = (struct tag){probe, kind};
    grpc_call_error refused = grpc_server_request_registered_call(
        health->server, health->registered[method], &probe->call, &probe->deadline, &probe->headers,
        health->reads_requests ? &probe->request : NULL, health->queue, health->queue,
        &probe->tags[TAG_ARRIVED]);
    ASSERT(refused == GRPC_CALL_OK);
}

static void probe_free(struct probe *probe)
{
    if (probe->call)
        grpc_call_unref(probe->call);
    grpc_metadata_array_destroy(&probe->headers);
    grpc_byte_buffer_destroy(probe->request);
    grpc_byte_buffer_destroy(probe->reply);
    free(probe);
}

static void begin(struct probe *probe, enum tag_kind kind, const grpc_op *ops, size_t count)
{
    probe->pending++;
    grpc_call_error refused =
        grpc_call_start_batch(probe->call, ops, count, &probe->tags[kind], NULL);
    ASSERT(refused == GRPC_CALL_OK);
}

/* Sends `status` unless it is UNKNOWN, and then ends the call if there is an `end`. */
static void answer(struct probe *probe, serving_status status, const grpc_status_code *end)
{
    grpc_op ops[3];
    size_t count = 0;
    if (!probe->answered)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
    if (status != SERVING_STATUS(UNKNOWN)) {
        Grpc__Health__V1__HealthCheckResponse reply = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
        reply.status = status;
        grpc_byte_buffer_destroy(probe->reply);
        probe->reply = glue_pack(&reply.base, NULL, 0);
        ops[count++] =
            (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = probe->reply};
    }
    if (end)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                                 .data.send_status_from_server.status = *end};
    probe->answered = probe->sending = true;
    begin(probe, TAG_SENT, ops, count);
}

static void finish(struct probe *probe, serving_status status, grpc_status_code code)
{
    answer(probe, status, &code);
}

/* UNKNOWN if the request cannot be read. */
static serving_status status_asked_for(const struct health *health, const struct probe *probe)
{
    serving_status ours = health->stopping ? SERVING_STATUS(NOT_SERVING) : SERVING_STATUS(SERVING);
    if (!health->reads_requests)
        return ours;
    struct rpc_message request;
    struct error err;
    if (glue_unpack(probe->request, &grpc__health__v1__health_check_request__descriptor, false,
                    &request, &err) != STATUS_OK)
        return SERVING_STATUS(UNKNOWN);
    const char *service = ((const Grpc__Health__V1__HealthCheckRequest *)request.body)->service;
    bool known = !service[0] || strcmp(service, health->service) == 0;
    rpc_message_free(&request);
    return known ? ours : SERVING_STATUS(SERVICE_UNKNOWN);
}

static void on_arrival(struct health *health, struct probe *probe)
{
    if (!health->stopping)
        expect_probe(health, probe->method);
    begin(probe, TAG_CLOSED,
          &(grpc_op){.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                     .data.recv_close_on_server = {&probe->cancelled}},
          1);
    serving_status status = status_asked_for(health, probe);
    grpc_byte_buffer_destroy(probe->request);
    probe->request = NULL;
    if (status == SERVING_STATUS(UNKNOWN)) {
        finish(probe, status, GRPC_STATUS_INVALID_ARGUMENT);
    } else if (probe->method == METHOD_CHECK && status == SERVING_STATUS(SERVICE_UNKNOWN)) {
        finish(probe, SERVING_STATUS(UNKNOWN), GRPC_STATUS_NOT_FOUND);
    } else if (probe->method == METHOD_CHECK || health->stopping) {
        finish(probe, status, GRPC_STATUS_OK);
    } else if (health->watcher_count == HEALTH_WATCHERS_MAX) {
        finish(probe, SERVING_STATUS(UNKNOWN), GRPC_STATUS_RESOURCE_EXHAUSTED);
    } else {
        list_move_last(&health->watchers, &probe->watching);
        health->watcher_count++;
        answer(probe, status, NULL);
    }
}

/* True if it was watching. */
static bool stop_watching(struct health *health, struct probe *probe)
{
    bool watching = !list_is_empty(&probe->watching);
    health->watcher_count -= watching;
    list_remove(&probe->watching);
    return watching;
}

/* gRPC takes one message at a time, so this is tried again when a send completes. */
static void tell_if_stopping(struct health *health, struct probe *probe)
{
    if (health->stopping && !probe->sending && stop_watching(health, probe))
        finish(probe, SERVING_STATUS(NOT_SERVING), GRPC_STATUS_OK);
}

static void on_tag(struct health *health, const struct tag *tag, bool succeeded)
{
    struct probe *probe = tag->probe;
    if (tag->kind == TAG_ARRIVED && succeeded) {
        on_arrival(health, probe);
    } else if (tag->kind == TAG_SENT && succeeded) {
        probe->sending = false;
        tell_if_stopping(health, probe);
    } else {
        stop_watching(health, probe);
    }
    if (--probe->pending == 0)
        probe_free(probe);
}

static void *run(void *argument)
{
    struct health *health = argument;
    for (;;) {
        grpc_event event = grpc_completion_queue_next(health->queue, glue_deadline(-1), NULL);
        if (event.type != GRPC_OP_COMPLETE)
            return NULL;
        pthread_mutex_lock(&health->lock);
        on_tag(health, event.tag, event.success);
        pthread_mutex_unlock(&health->lock);
    }
}

void health_start(struct health *health)
{
    expect_probe(health, METHOD_CHECK);
    expect_probe(health, METHOD_WATCH);
    health->started = pthread_create(&health->thread, NULL, run, health) == 0;
    ASSERT(health->started);
}

void health_stop_serving(struct health *health)
{
    pthread_mutex_lock(&health->lock);
    health->stopping = true;
    LIST_EACH (link, &health->watchers)
        tell_if_stopping(health, LIST_ITEM(link, struct probe, watching));
    pthread_mutex_unlock(&health->lock);
}

void health_destroy(struct health *health)
{
    grpc_completion_queue_shutdown(health->queue);
    if (health->started)
        pthread_join(health->thread, NULL);
    grpc_completion_queue_destroy(health->queue);
    pthread_mutex_destroy(&health->lock);
    free(health->service);
    free(health);
}
