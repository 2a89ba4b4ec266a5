/* keras_layers.h: an export layer's options, as its Keras layer takes them. */
#pragma once

#include <jansson.h>

#include "trainer/export/export_graph.h"

/* All but the name and the type. The caller owns the object. */
json_t *keras_layers_configure(const struct export_layer *exported);

/* A list of the output's dimensions from the `first` on, with null for the batch. */
json_t *keras_layers_shape(const struct export_layer *exported, size_t first);
