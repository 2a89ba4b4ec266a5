/* calls.h: what the parts of tf_service share. Each handler's context is the service. */
#pragma once

#include "dispatcher/tensorflow/tf_service.h"

enum {
    CALLS_HOLD_MS = 800 /* for a client's heartbeat, at most */
};

struct tf_service {
    struct long_poll *long_poll;
    const struct data_roots *roots;

    struct registry registry;
    struct job_table job_table;
    struct list held, checks;
    int checks_running;
    bool closed;
};

/* Each ends with a route that has no method. */
extern const struct rpc_route dataset_calls[], client_calls[], worker_calls[];

/* Logs the job table's notes, and lets go of the long poll's lock. */
void calls_unlock(struct tf_service *service);
void calls_answer(struct rpc_call *call, enum status status, const ProtobufCMessage *reply,
                  const struct error *err);

/* With the lock. Answers the held heartbeats that have news, or came by `before_ms`. */
void client_calls_release_held(struct tf_service *service, int64_t before_ms);
