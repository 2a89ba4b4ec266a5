/* host_list.h: the hosts of a job, one a line: "HOST [workers=N] [ranks=N]". Calls block. */
#pragma once

#include <stddef.h>

#include "common/base/address.h"

enum {
    HOST_LIST_HOSTS_MAX = 1024,
    HOST_LIST_PROCESSES_MAX = 1024, /* of one kind on one host */
    HOST_LIST_UNSET = -1
};

struct listed_host {
    struct address address;
    size_t line;
    int workers, ranks; /* or HOST_LIST_UNSET */
};

struct host_list {
    const char *path;
    struct listed_host hosts[HOST_LIST_HOSTS_MAX];
    size_t count;
    const struct listed_host *dispatcher; /* the first with workers=, even if 0 */
    const struct listed_host *lead;       /* the first with ranks */
};

/* Errors name the path and the line. Borrows the path. */
MUST_USE enum status host_list_read(const char *path, struct host_list *list, struct error *err);

/* NULL if it is not listed. */
const struct listed_host *host_list_find(const struct host_list *list, const char *name);
/* Looks every name up, and sets *here to this host's entry, or to NULL. */
MUST_USE enum status host_list_find_here(const struct host_list *list,
                                         const struct listed_host **here, struct error *err);
