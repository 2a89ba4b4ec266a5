/* caller.h: who is at the other end of a connection that we accepted. */
#pragma once

#include <netinet/in.h>

enum {
    CALLER_NAME_BYTES = INET6_ADDRSTRLEN + sizeof " (uid 4294967295)"
};

struct caller {
    char host[INET6_ADDRSTRLEN]; /* numeric, or "" */
    int port, our_port;
};

/* Its address and, if it is a process of this host that is still connected, its user. */
void caller_name(const struct caller *caller, char name[CALLER_NAME_BYTES]);
