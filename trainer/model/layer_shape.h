/* layer_shape.h: what a layer gives for what it is given. */
#pragma once

#include "trainer/model/model.h"

/* Fills in the defaults, `input`, `output` and `rank` of a layer that is to follow the model's. */
MUST_USE enum status layer_settle_shape(const struct model *model, struct layer *layer,
                                        struct error *err);

/* What Keras calls "same", for a layer whose window and strides are set. */
struct padding layer_same_padding(const struct layer *layer, struct shape input);
