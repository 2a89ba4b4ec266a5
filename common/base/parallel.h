/* parallel.h: many calls that mostly wait, made at once. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

enum {
    PARALLEL_THREADS_MAX = 32
};

typedef enum status parallel_call(void *context, size_t index, struct error *err);

/* Calls it for each index below `count`, on up to `threads` threads, the caller's among them.
 * No call begins after one has failed, and the failure of the lowest index is the result. */
MUST_USE enum status parallel_each(size_t count, size_t threads, parallel_call *call, void *context,
                                   struct error *err);
