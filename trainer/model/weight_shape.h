/* weight_shape.h: a layer's tensors as Keras names and shapes them. */
#pragma once

#include "trainer/model/model.h"

enum {
    WEIGHT_RANK_MAX = 4
};

struct weight_shape {
    size_t rank;
    uint64_t sizes[WEIGHT_RANK_MAX];
};

/* Both are for a tensor that the layer has. */
struct weight_shape weight_shape(const struct layer *layer, enum weight_role role);
const char *weight_name(const struct layer *layer, enum weight_role role);
