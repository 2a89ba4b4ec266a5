#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/unique.h"
#include "dispatcher/tensorflow/calls.h"

void calls_unlock(struct tf_service *service)
{
    struct ledger *ledger = &service->ledger;
    for (size_t i = 0; i < ledger->notes.count; i++)
        log_info("%s", ledger->notes.items[i]);
    for (size_t i = 0; i < ledger->warnings.count; i++)
        log_warning("%s", ledger->warnings.items[i]);
    string_list_free(&ledger->notes);
    string_list_free(&ledger->warnings);
    keeper_unlock(service->keeper);
}

void calls_answer(struct rpc_call *call, enum status status, const ProtobufCMessage *reply,
                  const struct error *err)
{
    if (status == STATUS_OK)
        rpc_call_reply(call, reply);
    else
        rpc_call_fail(call, err);
}

struct tf_service *tf_service_create(struct keeper *keeper, const struct data_roots *roots,
                                     int64_t timeout_ms)
{
    struct tf_service *service = ALLOC(struct tf_service);
    service->keeper = keeper;
    service->roots = roots;
    registry_init(&service->registry);
    ledger_init(&service->ledger, timeout_ms, unique_id());
    list_init(&service->held);
    return service;
}

void tf_service_destroy(struct tf_service *service)
{
    if (!service)
        return;
    ledger_free(&service->ledger);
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
    keeper_lock(service->keeper);
    client_calls_release_held(service, clock_now_ms() - CALLS_HOLD_MS);
    ledger_tick(&service->ledger, clock_now_ms());
    calls_unlock(service);
}

const struct ledger *tf_service_ledger(const struct tf_service *service)
{
    return &service->ledger;
}

void tf_service_close(struct tf_service *service)
{
    keeper_lock(service->keeper);
    service->closed = true;
    client_calls_release_held(service, INT64_MAX);
    calls_unlock(service);
}
