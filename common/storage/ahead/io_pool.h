/* io_pool.h: the threads that wait on stores, so that those with work to do need not. They start
 * when first needed, and end with the process. One lock guards them and all that they serve. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/list.h"

enum {
    IO_RANKS = 16,
    /* A failure that nobody came for in this time says little about the store now. */
    IO_FAILURE_TTL_MS = 5000,
};

#define IO_NO_DEADLINE INT64_MAX

struct io_request {
    struct list link;
    int rank;
    void (*run)(struct io_request *request); /* called with the lock, which it lets go of to wait */
    struct error *trouble;                   /* the failure that it is trying to outlast, or NULL */
};

void io_pool_lock(void);
void io_pool_unlock(void);

/* The rest need the lock. Lower ranks run first. */
void io_pool_add(struct io_request *request, void (*run)(struct io_request *), int rank);
/* Lowers the rank of one that has not begun. */
void io_pool_hasten(struct io_request *request, int rank);
/* Waits until some request ends. False once the deadline has passed. */
bool io_pool_wait(int64_t deadline_ms);
