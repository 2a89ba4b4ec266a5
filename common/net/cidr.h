/* cidr.h: a set of IPv4 and IPv6 address ranges. It never changes, so any thread may ask it. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/base/string_list.h"

#define CIDR_LOOPBACK_AND_PRIVATE "127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,::1,fc00::/7"

struct cidr_list;

/* Each text is ADDRESS/BITS, a lone ADDRESS, or several of those with commas between.
 * With no texts, the list holds the loopback and private ranges. */
MUST_USE enum status cidr_list_create(const struct string_list *texts, struct cidr_list **out,
                                      struct error *err);
void cidr_list_destroy(struct cidr_list *list);

/* An IPv4 address and its mapped form, ::ffff:a.b.c.d, are the same. A name is in no range. */
bool cidr_list_contains(const struct cidr_list *list, const char *numeric_host);
