/* address.h: a host and a port, as people write them. Nothing here looks a name up. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "common/base/error.h"

enum {
    ADDRESS_HOST_BYTES = 256,
    ADDRESS_TEXT_BYTES = 272,
    ADDRESS_PORT_MAX = 65535
};

struct address {
    char host[ADDRESS_HOST_BYTES]; /* an IPv6 address is kept without its brackets */
    int port;
};

/* Takes HOST, HOST:PORT, V6, [V6] or [V6]:PORT, each with or without grpc:// in front. A written
 * port is from 1 to 65535; `default_port` is stored as it is. */
MUST_USE enum status address_parse(const char *text, int default_port, struct address *out,
                                   struct error *err);
/* Writes HOST:PORT or [V6]:PORT. */
void address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES]);
/* Writes a socket's host, an IPv4-mapped one as IPv4. False if it is of another family. */
bool address_number(const struct sockaddr *address, char host[INET6_ADDRSTRLEN]);

/* Whether binding to `host` means every address: NULL, "", 0.0.0.0, :: or [::]. */
bool address_is_wildcard(const char *host);
/* Whether `host` is localhost, 127.0.0.1 or ::1. */
bool address_is_localhost(const char *host);
/* Whether two hosts are spellings of one name or one number. */
bool address_same_host(const char *a, const char *b);
