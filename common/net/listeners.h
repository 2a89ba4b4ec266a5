/* listeners.h: the non-blocking sockets that listen on one port, at each address of a --bind. */
#pragma once

#include <netdb.h>

#include "common/base/error.h"

enum {
    LISTENERS_MAX = 8 /* a name may stand for several addresses */
};

struct listeners {
    int fds[LISTENERS_MAX];
    int count, port;
};

/* Sets *found to NULL for every address; otherwise the caller passes it to freeaddrinfo. */
MUST_USE enum status listeners_look_up(const char *host, int port, struct addrinfo **found,
                                       struct error *err);
/* Port 0 takes any free one. Returns 0, or an errno with none left open. */
int listeners_open(struct listeners *listeners, const struct addrinfo *found, int port);
void listeners_close(struct listeners *listeners);
