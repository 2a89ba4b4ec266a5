#include "dispatcher/core/roster.h"

#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"

uint64_t roster_key(const char *address)
{
    return XXH64(address, strlen(address), 0);
}

struct roster *roster_create(uint64_t version)
{
    struct roster *roster = ALLOC(struct roster);
    roster->version = version;
    return roster_hold(roster);
}

void roster_add(struct roster *roster, const char *address)
{
    size_t index = roster->addresses.count;
    roster->keys = alloc_grow(roster->keys, &roster->key_capacity, index + 1, sizeof *roster->keys);
    roster->keys[index] = roster_key(address);
    string_list_add(&roster->addresses, address);
}

struct roster *roster_hold(struct roster *roster)
{
    roster->holders++;
    return roster;
}

void roster_release(struct roster *roster)
{
    if (!roster || --roster->holders > 0)
        return;
    string_list_free(&roster->addresses);
    free(roster->keys);
    free(roster);
}
