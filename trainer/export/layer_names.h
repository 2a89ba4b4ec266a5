/* layer_names.h: what the export layers of an export graph are called. */
#pragma once

#include "trainer/export/export_graph.h"

struct layer_class {
    const char *name;
    const char *key; /* in snake case, as Keras spells it: its weights are filed under that */
};

struct layer_class layer_class(const struct export_layer *exported);

/* The key of an export layer that has `earlier` ones of its class before it. */
void layer_names_key(const struct export_layer *exported, size_t earlier, char *key, size_t size);
/* Fills each export layer's `key` and `name`. */
void layer_names_assign(struct export_graph *export_graph);
