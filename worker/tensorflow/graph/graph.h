/* graph.h: a TensorFlow GraphDef, checked and translated into functions of our ops. It never
 * changes, and any number of threads may run it. */
#pragma once

#include "worker/engine/function.h"

enum {
    GRAPH_MB_MAX = 250,
    GRAPH_NODES_MAX = 100000,
    GRAPH_DEPTH_MAX = 32, /* of functions within functions */
    /* With each function counted as often as it is named, which bounds the work of one run. */
    GRAPH_UNFOLDED_NODES_MAX = 1000000,
};

struct graph;

/* STATUS_UNSUPPORTED names every op that the graph needs and we lack. */
MUST_USE enum status graph_translate(struct span serialized, struct graph **out, struct error *err);
/* For a graph that is only a library, whose first function is its main one. */
MUST_USE enum status graph_translate_function(struct span serialized, struct graph **out,
                                              struct error *err);
void graph_destroy(struct graph *graph);

size_t graph_constant_bytes(const struct graph *graph);
/* That of a dataset takes no arguments, and has one result. */
const struct function *graph_main(const struct graph *graph);
