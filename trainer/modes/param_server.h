/* param_server.h: the training passes of a master and its workers, as every rank takes part in
 * them.
 *
 * The ranks meet only at the end of an epoch. So that is where the position means something, and
 * where a checkpoint can be taken. */
#pragma once

#include "trainer/modes/master.h"

/* Starts as {context}. */
struct param_server {
    const struct rank_context *context;
    float *weights; /* this rank's. An elastic worker keeps its own from one epoch to the next */
    struct metrics *workers;
};

/* Trains for the rest of an epoch, and gives every rank the same result. Then every back end holds
 * the master's weights, for validation. Rank 0, which needs no `feed`, has `report` filled in, with
 * `workers` borrowed from the server, and the steps and the position in `state`. */
MUST_USE enum status param_server_train(struct param_server *server, struct feed *feed,
                                        struct master_report *report, struct run_state *state,
                                        struct error *err);

void param_server_free(struct param_server *server);
