/* outlet.h: where a task's elements wait for calls, and calls for elements. One thread puts them
 * in, a little ahead of what has been asked for. Thread-safe. */
#pragma once

#include "common/rpc/rpc_server.h"
#include "worker/tensorflow/tasks/turns.h"

struct outlet;

/* `on_done` is called, from any thread, when a client has first been told of the end. */
struct outlet *outlet_create(void (*on_done)(void *context), void *context);
/* After outlet_close. */
void outlet_destroy(struct outlet *outlet);

/* Answers the call, now or later. The request is the call's. It is not current if it may have been
 * on its way for long. */
void outlet_ask(struct outlet *outlet, struct rpc_call *call, const Tfdata__ElementRequest *request,
                bool is_current);

/* For how long the oldest call that is still unanswered has waited, or 0. */
int64_t outlet_waited_ns(struct outlet *outlet);

/* Comes before the first element. `cache_bytes` is what TURNS_CACHED keeps. */
void outlet_open(struct outlet *outlet, enum turns_mode mode, uint32_t consumers,
                 size_t cache_bytes);
/* Takes over a reply, or copies a failure. Waits until more is wanted; false if none ever is. */
bool outlet_put(struct outlet *outlet, struct rpc_packed *reply, size_t bytes,
                const struct error *failure);
void outlet_end(struct outlet *outlet);

/* Drops the elements, and fails every call from now on. The first cause stands. */
void outlet_close(struct outlet *outlet, const struct error *cause);
