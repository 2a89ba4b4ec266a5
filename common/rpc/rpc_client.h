/* rpc_client.h: unary calls to any number of servers, many at a time.
 * Any thread may start and cancel calls; one thread collects their results. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"
#include "common/net/credentials.h"
#include "common/rpc/rpc_message.h"

struct rpc_client;

struct rpc_result {
    uint64_t tag;
    struct rpc_message reply; /* on success; the caller frees it */
    struct error error;       /* its status is STATUS_OK on success */
};

/* gRPC aborts if it cannot have the descriptors and threads that it starts with. A library asks
 * this before it makes a client. */
MUST_USE enum status rpc_client_check_resources(struct error *err);
/* Borrows the credentials. */
struct rpc_client *rpc_client_create(const struct credentials *credentials);
/* Cancels the calls in flight, and drops their results. */
void rpc_client_destroy(struct rpc_client *client);

/* gRPC does not survive a fork. If the first was called before any client was made, and none is
 * left, the second stops it until the next is made. */
void rpc_client_allow_fork(void);
bool rpc_client_stop_library(void);
/* Whether this process was forked while it ran. No client may then be made or used. */
bool rpc_client_is_forked(void);

/* Every call gives exactly one result. One to a server that is down fails at once, and the next
 * looks its name up and connects afresh, so the pace of retries is the caller's.
 * STATUS_UNTRUSTED means that the two sides' credentials do not fit. */
void rpc_client_start(struct rpc_client *client, const char *address,
                      const struct rpc_method *method, const ProtobufCMessage *request,
                      int64_t timeout_ms, uint64_t tag);
/* False if no call ended within the time. It may overrun that to learn why a server hung up. */
bool rpc_client_wait(struct rpc_client *client, int64_t timeout_ms, struct rpc_result *result);
void rpc_client_cancel_all(struct rpc_client *client);
/* Cancels the calls to that server, and closes the connection. The next call makes another. */
void rpc_client_hang_up(struct rpc_client *client, const char *address);

/* One blocking call, on a connection of its own. */
MUST_USE enum status rpc_call_once(const struct credentials *credentials, const char *address,
                                   const struct rpc_method *method, const ProtobufCMessage *request,
                                   int64_t timeout_ms, struct rpc_message *reply,
                                   struct error *err);
