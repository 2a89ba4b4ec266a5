/* graphs.h: translated graphs by digest: those in use, and the last few others, for the next epoch.
 * Thread-safe. */
#pragma once

#include "worker/tensorflow/graph/graph.h"

struct graphs;

struct graphs *graphs_create(void);
void graphs_destroy(struct graphs *graphs);

/* Both hold what they return, until graphs_release. Adding takes over the graph. */
const struct graph *graphs_find(struct graphs *graphs, uint64_t digest);
const struct graph *graphs_add(struct graphs *graphs, uint64_t digest, struct graph *graph);
void graphs_release(struct graphs *graphs, const struct graph *graph);

/* Forgets those that nobody has held since `before_ms`. */
void graphs_expire(struct graphs *graphs, int64_t before_ms);
