/* roster.h: the live workers at one moment, which leases refer to by index. A roster never
 * changes, and jobs share it. Pure, and not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/string_list.h"

struct roster {
    uint64_t version;
    struct string_list addresses;
    uint64_t *keys; /* beside the addresses, and ascending */
    size_t key_capacity, holders;
};

/* A hash of the address, so that a restarted worker gets its shards back. */
uint64_t roster_key(const char *address);

/* The caller holds it, and adds the workers in the order of their keys. */
struct roster *roster_create(uint64_t version);
void roster_add(struct roster *roster, const char *address);

struct roster *roster_hold(struct roster *roster);
void roster_release(struct roster *roster);
