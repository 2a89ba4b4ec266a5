/* errands.h: the threads that wait on stores, so that those with work to do need not. They start
 * when first needed, and end with the process. One lock guards them and all that they serve. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/list.h"

enum {
    ERRAND_RANKS = 16,
    /* A failure that nobody came for in this time says little about the store now. */
    ERRAND_FAILURE_TTL_MS = 5000,
};

#define ERRAND_NO_DEADLINE INT64_MAX

struct errand {
    struct list link;
    int rank;
    void (*run)(struct errand *errand); /* called with the lock, which it lets go of to wait */
    struct error *trouble;              /* the failure that it is trying to outlast, or NULL */
};

void errands_lock(void);
void errands_unlock(void);

/* The rest need the lock. Lower ranks run first. */
void errands_add(struct errand *errand, void (*run)(struct errand *), int rank);
/* Lowers the rank of one that has not begun. */
void errands_hasten(struct errand *errand, int rank);
/* Waits until some errand ends. False once the deadline has passed. */
bool errands_wait(int64_t deadline_ms);
