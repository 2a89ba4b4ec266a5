/* http_server.h: serves a few read-only pages, on threads of its own.
 * It keeps to the daemon's credentials: TLS, a caller's certificate, and the token, which comes as
 * a bearer token or as the password of Basic authentication. */
#pragma once

#include <stdio.h>

#include "common/net/credentials.h"

struct http_route {
    const char *path, *type;
    void (*write)(void *context, FILE *body);
    bool open; /* answers callers that have no token or certificate */
};

/* Everything here is borrowed for the life of the server. */
struct http_settings {
    const char *host; /* NULL for every address */
    int port;
    const struct credentials *credentials;
    const struct http_route *routes;
    size_t route_count;
    void *context;
};

struct http_server;

MUST_USE enum status http_server_start(const struct http_settings *settings,
                                       struct http_server **out, struct error *err);
/* Cuts every connection. NULL-safe. */
void http_server_stop(struct http_server *server);
