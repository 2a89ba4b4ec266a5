/* this_host.h: whether a name or a number stands for the host that we run on. Calls may block on
 * the name service. */
#pragma once

#include <stdbool.h>

#include "common/base/address.h"
#include "common/base/error.h"
#include "common/base/string_list.h"

/* By the host name, or else by its addresses. STATUS_NOT_FOUND if it does not resolve. */
MUST_USE enum status this_host_is(const char *host, bool *is, struct error *err);

/* Whether `host` stands for loopback addresses and no others. NULL stands for every address. */
bool this_host_is_loopback(const char *host);

/* Adds the numeric address of each of its interfaces. */
void this_host_addresses(struct string_list *addresses);

/* The address of ours from which packets would go to that numeric one; none is sent. With no route,
 * the host name. */
void this_host_towards(const char *peer, char host[ADDRESS_HOST_BYTES]);
