#include "dispatcher/core/worker_set.h"

#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"

uint64_t worker_set_key(const char *address)
{
    return XXH64(address, strlen(address), 0);
}

struct worker_set *worker_set_create(uint64_t version)
{
    struct worker_set *worker_set = ALLOC(struct worker_set);
    worker_set->version = version;
    return worker_set_hold(worker_set);
}

void worker_set_add(struct worker_set *worker_set, const char *address)
{
    size_t index = worker_set->addresses.count;
    worker_set->keys = alloc_grow(worker_set->keys, &worker_set->key_capacity, index + 1,
                                  sizeof *worker_set->keys);
    worker_set->keys[index] = worker_set_key(address);
    string_list_add(&worker_set->addresses, address);
}

struct worker_set *worker_set_hold(struct worker_set *worker_set)
{
    worker_set->holders++;
    return worker_set;
}

void worker_set_release(struct worker_set *worker_set)
{
    if (!worker_set || --worker_set->holders > 0)
        return;
    string_list_free(&worker_set->addresses);
    free(worker_set->keys);
    free(worker_set);
}
