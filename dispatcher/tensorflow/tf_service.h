/* tf_service.h: the dispatcher's RPCs for TensorFlow's clients, and for the workers that serve
 * them. The keeper's lock guards its state. */
#pragma once

#include "dispatcher/rpc/keeper.h"
#include "dispatcher/tensorflow/ledger.h"

enum {
    TF_SERVICE_ROUTES = 15,
    TF_SERVICE_VETTINGS_MAX = 2, /* each takes a thread */
};

struct tf_service;

/* Borrows both. A client that is silent for `timeout_ms` is forgotten. */
struct tf_service *tf_service_create(struct keeper *keeper, const struct data_roots *roots,
                                     int64_t timeout_ms);
void tf_service_destroy(struct tf_service *service);

void tf_service_routes(struct tf_service *service, struct rpc_route routes[TF_SERVICE_ROUTES]);
/* To be read with the lock. */
const struct ledger *tf_service_ledger(const struct tf_service *service);
void tf_service_tick(struct tf_service *service);
/* After this, no call is held. */
void tf_service_close(struct tf_service *service);
