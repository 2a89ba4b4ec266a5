/* ranks.h: the processes that train one model, and what they say to each other between steps.
 *
 * Every rank makes the same calls in the same order, from one thread. A process that no MPI
 * launcher started is a group of one, and never starts MPI. A failure of MPI ends the job. */
#pragma once

#include <stdbool.h>

#include "common/base/bytes.h"
#include "common/base/error.h"

enum {
    RANKS_MAXIMA_MAX = 4
};

struct ranks {
    uint32_t rank, size;
    uint32_t local_rank, local_size; /* among those on this host */
    uint32_t hosts;
    size_t cores; /* this rank's share of those that it may use */
    struct ranks_mpi *mpi;
};

/* Call it before starting threads. A rank that is silent for `timeout_s` ends the job, unless that
 * is 0. */
MUST_USE enum status ranks_join(double timeout_s, struct ranks *ranks, struct error *err);
/* Waits for the others: a launcher kills them all when one exits with a failure. */
void ranks_leave(struct ranks *ranks);

/* Gives every rank the same outcome: the error of the first rank that has one. */
MUST_USE enum status ranks_agree(const struct ranks *ranks, enum status mine, struct error *err);
/* The same, and in the same message replaces each of `maxima` by the largest on any rank. */
MUST_USE enum status ranks_agree_on_maxima(const struct ranks *ranks, enum status mine,
                                           int64_t *maxima, size_t count, struct error *err);

/* For a failure at a point where the others cannot be told, as they may be waiting in a step. With
 * several ranks it logs the error and ends the job; a lone rank gets the status back. */
MUST_USE enum status ranks_abort(const struct ranks *ranks, const struct error *err);

/* Replaces `bytes` by rank 0's, or by those of this host's first rank. */
void ranks_broadcast(const struct ranks *ranks, struct bytes *bytes);
void ranks_broadcast_on_host(const struct ranks *ranks, struct bytes *bytes);

/* Rank 0's `all` gains every rank's bytes, in order. */
void ranks_gather(const struct ranks *ranks, struct span mine, struct bytes *all);
/* Every rank gets all ranks' `size` bytes, in order. */
void ranks_share(const struct ranks *ranks, const void *mine, size_t size, void *all);

void ranks_sum(const struct ranks *ranks, double *values, size_t count);
/* This one may be called from another thread, while the first makes no call. */
void ranks_sum_floats(const struct ranks *ranks, float *values, size_t count);
