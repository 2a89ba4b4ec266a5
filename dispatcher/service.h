/* service.h: the dispatcher's RPCs, which it turns into events for the state machine. */
#pragma once

#include "common/base/address.h"
#include "common/net/cidr.h"
#include "common/net/credentials.h"
#include "common/storage/data_roots.h"

struct service;

/* Everything here is borrowed for the life of the service. */
struct service_settings {
    const char *bind;
    int port, connections_max;
    int http_port; /* 0 for none */
    const struct credentials *credentials;
    const struct data_roots *roots;
    const struct cidr_list *shutdown_allowed;
    const char *state_dir; /* or NULL */
    int64_t tf_timeout_ms;
    /* Called, from any thread, once the tier has been told to stop. */
    void (*on_exit)(void *context);
    void *context;
};

MUST_USE enum status service_start(const struct service_settings *settings, struct service **out,
                                   struct error *err);
/* Stops this dispatcher alone: workers and readers wait for the next. */
void service_stop(struct service *service);

const struct address *service_address(const struct service *service);
void service_tick(struct service *service);
void service_shut_down_tier(struct service *service, const char *reason);
