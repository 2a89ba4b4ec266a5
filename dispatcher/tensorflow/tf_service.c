#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/unique.h"
#include "dispatcher/tensorflow/graph_check.h"

void calls_unlock(struct tf_service *service)
{
    struct job_table *job_table = &service->job_table;
    for (size_t i = 0; i < job_table->notes.count; i++)
        log_info("%s", job_table->notes.items[i]);
    for (size_t i = 0; i < job_table->warnings.count; i++)
        log_warning("%s", job_table->warnings.items[i]);
    string_list_free(&job_table->notes);
    string_list_free(&job_table->warnings);
    long_poll_unlock(service->long_poll);
}

void calls_answer(struct rpc_call *call, enum status status, const ProtobufCMessage *reply,
                  const struct error *err)
{
    if (status == STATUS_OK)
        rpc_call_reply(call, reply);
    else
        rpc_call_fail(call, err);
}

struct tf_service *tf_service_create(struct long_poll *long_poll, const struct data_roots *roots,
                                     int64_t timeout_ms)
{
    struct tf_service *service = ALLOC(struct tf_service);
    service->long_poll = long_poll;
    service->roots = roots;
    registry_init(&service->registry);
    job_table_init(&service->job_table, timeout_ms, unique_id());
    list_init(&service->held);
    list_init(&service->checks);
    return service;
}

void tf_service_destroy(struct tf_service *service)
{
    if (!service)
        return;
    job_table_free(&service->job_table);
    registry_free(&service->registry);
    free(service);
}

void tf_service_routes(struct tf_service *service, struct rpc_route routes[TF_SERVICE_ROUTES])
{
    const struct rpc_route *const groups[] = {dataset_calls, client_calls, worker_calls};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (const struct rpc_route *route = groups[i]; route->method; route++) {
            ASSERT(count < TF_SERVICE_ROUTES);
            routes[count++] = (struct rpc_route){route->method, route->handle, service};
        }
    }
    ASSERT(count == TF_SERVICE_ROUTES);
}

void tf_service_tick(struct tf_service *service)
{
    graph_check_tick(service, long_poll_lock(service->long_poll));
    client_calls_release_held(service, clock_now_ms() - CALLS_HOLD_MS);
    job_table_tick(&service->job_table, clock_now_ms());
    calls_unlock(service);
}

const struct job_table *tf_service_job_table(const struct tf_service *service)
{
    return &service->job_table;
}

void tf_service_close(struct tf_service *service)
{
    const struct tier *tier = long_poll_lock(service->long_poll);
    service->closed = true;
    graph_check_tick(service, tier);
    client_calls_release_held(service, INT64_MAX);
    calls_unlock(service);
}
