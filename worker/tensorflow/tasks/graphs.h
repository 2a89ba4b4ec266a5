/* graphs.h: translated graphs by digest: those in use, and the last few others, for the next epoch.
 * Thread-safe. */
#pragma once

#include "worker/tensorflow/graph/graph.h"

struct graphs;

struct graphs *graphs_create(void);
void graphs_destroy(struct graphs *graphs);

/* Holds the graph of that digest until graphs_release, or returns NULL if there is none.
 * Takes over `offered`, which may be NULL, to serve if there is none yet. */
const struct graph *graphs_hold(struct graphs *graphs, uint64_t digest, struct graph *offered);
void graphs_release(struct graphs *graphs, uint64_t digest);

/* Forgets those that nobody has held since `before_ms`. */
void graphs_expire(struct graphs *graphs, int64_t before_ms);
