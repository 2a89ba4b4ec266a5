/* run_state.h: how far a run has come, apart from its weights. Zeroed, it is the beginning. */
#pragma once

#include <jansson.h>

#include "common/order/position.h"
#include "trainer/report/history.h"

struct run_state {
    uint64_t steps;         /* over all epochs */
    struct history history; /* of the finished epochs */
    struct tally partial;   /* of the epoch in progress */
    uint8_t position[POSITION_BYTES_MAX];
    size_t position_size;
};

static inline bool run_state_is_mid_epoch(const struct run_state *state)
{
    return state->partial.metrics.examples > 0;
}

/* Both leave out the position, which has a format of its own. */
json_t *run_state_to_json(const struct run_state *state);
MUST_USE bool run_state_from_json(json_t *json, struct run_state *state);

struct run_state run_state_copy(const struct run_state *state);
void run_state_free(struct run_state *state);
