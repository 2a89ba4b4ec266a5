/* call.h: one request to a bucket, signed, and sent to the bucket's region. Errors name the URL. */
#pragma once

#include "common/storage/remote/http.h"
#include "common/storage/remote/s3/xml.h"
#include "common/storage/remote/url.h"

enum {
    CALL_HEADERS_MAX = 2
};

struct call {
    const char *method;
    const struct url *url;
    bool to_bucket; /* and not to the URL's key */
    bool creates_object;
    const char *query; /* canonical, as signature.h asks */
    const char *headers[CALL_HEADERS_MAX];
    struct span body;
    void *buffer; /* for an object's bytes */
    size_t buffer_size;
    const char *expect; /* the root of a good reply, if that is XML */
    int stall_seconds;

    /* Results, after a failure too. */
    struct http_reply reply;
    struct xml xml;
};

MUST_USE enum status call_once(struct call *call, struct error *err);
MUST_USE enum status call_retrying(struct call *call, struct error *err);
/* Frees the results. */
void call_free(struct call *call);

bool call_failed_with(const struct call *call, const char *code);
