/* worker_set.h: the live workers at one moment, which leases refer to by index. A worker set never
 * changes, and jobs share it. Pure, and not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/string_list.h"

struct worker_set {
    uint64_t version;
    struct string_list addresses;
    uint64_t *keys; /* beside the addresses, and ascending */
    size_t key_capacity, holders;
};

/* A hash of the address, so that a restarted worker gets its shards back. */
uint64_t worker_set_key(const char *address);

/* The caller holds it, and adds the workers in the order of their keys. */
struct worker_set *worker_set_create(uint64_t version);
void worker_set_add(struct worker_set *worker_set, const char *address);

struct worker_set *worker_set_hold(struct worker_set *worker_set);
void worker_set_release(struct worker_set *worker_set);
