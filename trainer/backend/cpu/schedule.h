/* schedule.h: a pass as a list of actions. Neighbours that split their work alike form one phase,
 * whose tasks each run all of its actions. Threads wait for each other only between phases. */
#pragma once

#include "trainer/backend/cpu/network.h"

enum action_kind {
    ACTION_BY_EXAMPLE,
    ACTION_BY_SLICE,
    ACTION_BY_PARAMETER,
    ACTION_START_EXCHANGE,
    ACTION_FINISH_EXCHANGE,
};

struct action {
    enum action_kind kind;
    action_fn *run;
    const struct op *op; /* NULL if it concerns the whole model */
    size_t tasks;        /* by slice and by parameter */
    int range;           /* to start exchanging */
};

/* Zeroed, it is empty. */
struct schedule {
    struct action *actions;
    size_t count, capacity;
};

/* With `exchanging`, this leaves the gradients summed over ranks and applied. */
void schedule_add_pass(struct schedule *schedule, const struct network *network, enum pass pass,
                       bool exchanging);
void schedule_add_update(struct schedule *schedule, const struct network *network);
void schedule_free(struct schedule *schedule);

/* The number of actions in the phase that begins at action `first`. */
size_t schedule_phase_length(const struct schedule *schedule, size_t first);
/* How many examples a piece of that phase should have, if it goes by example. */
size_t schedule_piece_size(const struct action *actions, size_t length);
