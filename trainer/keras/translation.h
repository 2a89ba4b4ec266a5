/* translation.h: a Keras architecture, and the layers that it became. */
#pragma once

#include "trainer/keras/layer_spec.h"

struct translation {
    struct keras_graph graph;
    struct layer_spec *specs; /* for each call */
    size_t *layers;           /* for each call that has weights, the layer that holds them */
};

/* Adds the layers to an empty model, and leaves it to be finished. Free the translation whatever
 * the outcome. */
MUST_USE enum status translation_make(const char *architecture, struct translation *translation,
                                      struct model *model, struct error *err);
void translation_free(struct translation *translation);

/* Whether the layer can take over an activation that is its only reader. */
bool translation_may_fold(const struct layer *layer);
