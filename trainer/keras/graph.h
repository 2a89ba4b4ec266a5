/* graph.h: a Keras architecture as a flat list of calls to layers, with nested models opened up.
 * It knows how each release of Keras writes the edges, and nothing of what a layer does. */
#pragma once

#include "trainer/keras/options.h"
#include "trainer/model/model.h"

enum {
    KERAS_CALLS_MAX = 2 * MODEL_LAYERS_MAX, /* some make no layer, or are folded into another */
    KERAS_NESTING_MAX = 16,
};

/* Where a layer is written: its index in the list of each model around it, outermost first. */
struct address {
    const json_t *lists[KERAS_NESTING_MAX];
    size_t indexes[KERAS_NESTING_MAX];
    size_t depth;
};

struct call {
    json_t *layer; /* NULL for an input */
    json_t *shape; /* an input's, with the batch */
    const char *name;
    struct address address;
    size_t sources[LAYER_SOURCES_MAX]; /* earlier calls */
    size_t source_count, readers;
    bool in_frozen_model;
    bool never_training; /* it was called with training=False, and Keras would honour that */
};

/* The inputs come first, and the output last. */
struct keras_graph {
    json_t *root;
    bool is_keras_3;
    struct call *calls;
    size_t count, capacity, input_count;
};

/* Takes UTF-8. The caller releases *root. */
MUST_USE enum status keras_parse_json(const char *text, json_t **root, struct error *err);

/* An error means that it makes no sense; what is only unsupported goes to `refusals`. Free the
 * graph whatever the outcome. */
MUST_USE enum status keras_graph_read(const char *architecture, struct keras_graph *graph,
                                      struct refusals *refusals, struct error *err);
void keras_graph_free(struct keras_graph *graph);
