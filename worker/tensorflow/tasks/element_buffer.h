/* element_buffer.h: where a task's elements wait for calls, and calls for elements. One thread puts
 * them in, a little ahead of what has been asked for. Thread-safe. */
#pragma once

#include "common/rpc/rpc_server.h"
#include "worker/tensorflow/tasks/consumer_policy.h"

struct element_buffer;

/* `on_done` is called, from any thread, when a client has first been told of the end. */
struct element_buffer *element_buffer_create(void (*on_done)(void *context), void *context);
/* After element_buffer_close. */
void element_buffer_destroy(struct element_buffer *buffer);

/* Answers the call, now or later. The request is the call's. It is not current if it may have been
 * on its way for long. */
void element_buffer_ask(struct element_buffer *buffer, struct rpc_call *call,
                        const Tfdata__ElementRequest *request, bool is_current);

/* For how long the oldest call that is still unanswered has waited, or 0. */
int64_t element_buffer_waited_ns(struct element_buffer *buffer);

/* Comes before the first element. `cache_bytes` is what POLICY_CACHED keeps. */
void element_buffer_open(struct element_buffer *buffer, enum consumer_policy_mode mode,
                         uint32_t consumers, size_t cache_bytes);
/* Takes over a reply, or copies a failure. Waits until more is wanted; false if none ever is. */
bool element_buffer_put(struct element_buffer *buffer, struct rpc_packed *reply, size_t bytes,
                        const struct error *failure);
void element_buffer_end(struct element_buffer *buffer);

/* Drops the elements, and fails every call from now on. The first cause stands. */
void element_buffer_close(struct element_buffer *buffer, const struct error *cause);
