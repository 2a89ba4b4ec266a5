/* digest_service.h: answers DigestFile and CompareFiles. Calls queue for the few threads that may
 * read, so that others are left for heartbeats. Thread-safe; calls block. */
#pragma once

#include "common/rpc/protocol.h"
#include "common/rpc/rpc_server.h"

enum {
    DIGEST_SERVICE_THREADS_MAX = 8
};

struct digest_service;

/* Borrows the roots. */
struct digest_service *digest_service_create(const struct data_roots *roots);
void digest_service_destroy(struct digest_service *service);

void digest_service_digest(struct digest_service *service, struct rpc_call *call,
                           const Millrace__DigestRequest *request);
void digest_service_compare(struct digest_service *service, struct rpc_call *call,
                            const Millrace__FileList *request);
