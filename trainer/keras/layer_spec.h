/* layer_spec.h: what one call to a Keras layer asks for, as far as its options tell without any
 * shape. */
#pragma once

#include "trainer/keras/graph.h"
#include "trainer/keras/initializer.h"

struct layer_spec {
    /* Without its sources and activation. LAYER_ACTIVATION is a spec that has only the latter. */
    struct layer layer;
    struct initializer initializers[WEIGHT_ROLES];
    const char *weights_name; /* what Keras 3's files call its class; NULL if it has no weights */
    bool trainable;           /* its own setting, whatever the models around it say */

    bool channels_first, same_padding;
    bool is_global, keeps_axes; /* of a pool */
    int axis;                   /* as Keras counts: the batch is 0, and the last is -1 */
    size_t sizes[SHAPE_AXES];   /* of an input or a reshape, which may have a 0 for "the rest" */
    size_t rank;

    enum activation activation;
    float alpha;
    int softmax_axis;
};

/* Gives a spec for each call, to be freed. They are sound only if nothing was refused. */
struct layer_spec *layer_specs_read(const struct keras_graph *graph, struct refusals *refusals);
