/* http.h: one HTTP or HTTPS exchange, through libcurl, which is loaded when it is first wanted.
 * Calls block, and may come from any thread. Connections are kept for later exchanges. Redirects
 * are not followed, and the URL is sent as written. SSL_CERT_FILE replaces the system's
 * certificate authorities. Only what libcurl 7.68 has is used, since the host's is loaded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/string_list.h"

enum {
    HTTP_BODY_MB_MAX = 256 /* of a reply that goes to memory */
};

struct http_file_range {
    int fd;
    uint64_t offset, size;
};

/* Zeroed fields ask for nothing, or for the default. */
struct http_request {
    const char *method; /* "GET" by default */
    const char *url;
    const char *const *headers; /* "Name: value", ending with NULL, as a string_list's items do */

    /* PUT and POST send one of these, with a Content-Length and no Content-Type. */
    struct span body;
    const struct http_file_range *body_file;

    /* Takes the body of a 2xx reply. What does not fit is dropped, and sets `overflowed`. */
    void *buffer;
    size_t buffer_size;

    const char *ca_bundle;  /* in place of SSL_CERT_FILE */
    bool no_proxy;          /* whatever http_proxy and its kin say */
    int connect_timeout_ms; /* 10 s by default */
    int stall_seconds;      /* with no byte moving; 20 by default */
    int timeout_ms;         /* for the whole exchange; none by default */
};

struct http_reply {
    int code; /* 0 if none came */
    struct string_list headers;
    struct bytes body; /* what did not go to the buffer; never NULL, and followed by a zero byte */
    size_t buffered;
    bool overflowed;
};

/* One attempt. STATUS_OK means that a reply came, whatever its code. A refused, cut or stalled
 * connection is STATUS_UNAVAILABLE or STATUS_TIMEOUT. Either way *reply is overwritten with what
 * came, and must be freed. Errors name the server, but not the path, query or headers. */
MUST_USE enum status http_exchange(const struct http_request *request, struct http_reply *reply,
                                   struct error *err);

void http_reply_free(struct http_reply *reply);

/* The value of a header, whatever the case of its name, or NULL. */
const char *http_reply_header(const struct http_reply *reply, const char *name);

/* 2xx: OK. 401, 403: DENIED. 404: NOT_FOUND. 412, 416: CHANGED. 408, 429, and 5xx but for 501:
 * UNAVAILABLE. Otherwise IO. */
enum status http_code_status(int code);
