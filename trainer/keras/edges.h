/* edges.h: the tensors that a functional model's JSON refers to, in each of Keras' spellings. */
#pragma once

#include "trainer/keras/options.h"
#include "trainer/model/model.h"

/* The result of that call to that layer. */
struct edge {
    const char *layer;
    size_t call;
};

struct edges {
    struct edge items[LAYER_SOURCES_MAX];
    size_t count;
    bool not_training; /* the call has training=False */
};

/* Reads one of a layer's "inbound_nodes", or a model's "input_layers" or "output_layers", in the
 * order in which Keras flattens them. Any other argument is refused in the name of `layer`. */
MUST_USE enum status edges_read(json_t *value, const char *layer, struct refusals *refusals,
                                struct edges *edges, struct error *err);
