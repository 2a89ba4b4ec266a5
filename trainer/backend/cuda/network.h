/* network.h: a model as operations on device memory, always for a batch of batch_max.
 * Its functions queue work and never wait, so they can be recorded. Failures go to the gpu. */
#pragma once

#include "trainer/backend/cuda/upload.h"

/* Device memory that outlasts a step. The buffers are laid out as layout.h says. */
struct state {
    float *buffers[BUFFER_COUNT];
    float *predictions;
    struct totals *totals;
};

/* What a pass through the network works on. */
struct feed {
    struct uploaded batch;
    bool training; /* with dropout, and the batch's own statistics */
};

struct network;

/* It may scribble on the gradients. */
struct network *network_create(struct gpu *gpu, const struct backend_config *config,
                               const struct state *state);
void network_destroy(struct network *network);

/* Both use LANE_MAIN and LANE_WEIGHTS, and leave it to the caller to join them. */
void network_forward(struct network *network, const struct feed *feed);
/* Computes one EXCHANGE_ range of the gradients. Call it for each, in order. */
void network_backward(struct network *network, const struct feed *feed, int range);
