/* acceptor.h: accepts a server's connections on a thread, and turns away those over its limit.
 * gRPC 1.51's own listener has no limit, and never accepts again once descriptors have run out. */
#pragma once

#include "common/net/listeners.h"

struct acceptor;

struct acceptor_settings {
    struct listeners listeners; /* taken over */
    /* The limit, unless it would not leave the spare descriptors. 0 for no bound of its own. */
    int connections_max, spare_descriptors;
    void (*serve)(void *context, int listener, int fd); /* takes over the connection */
    void *context;
};

struct acceptor *acceptor_start(const struct acceptor_settings *settings);
/* Closes the port. Connections that it has handed over stay open. */
void acceptor_stop(struct acceptor *acceptor);
