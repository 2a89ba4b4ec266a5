/* probe.h: finds out why a connection could not be made, by making one more.
 * gRPC has one code for a wrong name, a closed port, a TLS mismatch, a refused certificate and a
 * full server. No token is sent. It blocks for up to a few seconds. */
#pragma once

#include "common/net/credentials.h"

/* The one line that a full server sends, in the clear, with its limit after it. */
#define PROBE_SERVER_FULL "millrace-full 1 "

/* STATUS_OK if it found nothing wrong. Otherwise STATUS_UNTRUSTED, or STATUS_UNAVAILABLE for a
 * server that is full or cannot be reached. */
MUST_USE enum status probe_server(const struct credentials *credentials, const char *address,
                                  struct error *err);
