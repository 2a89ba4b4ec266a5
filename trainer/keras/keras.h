/* keras.h: models and weights as Keras saves them. docs/models.md says what is taken.
 * Paths may be URLs. Calls block, and their errors name the file, if they are given one. */
#pragma once

#include "trainer/model/weight_shape.h"

enum {
    KERAS_ARCHITECTURE_MB_MAX = 16,
    KERAS_FILE_MB_MAX = 16384,
};

/* In place of a loss: the one that the model was compiled with, or else what suits its last layer.
 */
#define KERAS_OWN_LOSS LOSS_COUNT

/* Reads a JSON file, a .keras file or a whole model in HDF5, told apart by their content.
 * *architecture is compact JSON, the same however the file was laid out; the caller frees it.
 * If *has_weights, `path` is also one for keras_load_weights. */
MUST_USE enum status keras_read_architecture(const char *path, char **architecture,
                                             bool *has_weights, struct error *err);

/* Gives a finished model, or an error that lists all that it cannot honour.
 *
 * An example is laid out as Keras takes it: `input` holds the axes in Keras' order, so with
 * channels first its "height" counts the channels. Several inputs are the first layers, of kind
 * LAYER_INPUT, in the order of Keras' `model.inputs`. The output is in Keras' order too. */
MUST_USE enum status keras_build_model(const char *architecture, enum loss loss,
                                       struct model *model, struct error *err);

/* Fills the model's buffer_floats `parameters` from a .keras, .weights.h5 or Keras 2 .h5 file.
 * `model` was built from `architecture`. Every tensor must be there, with the right shape. */
MUST_USE enum status keras_load_weights(const char *path, const char *architecture,
                                        const struct model *model, float *parameters,
                                        struct error *err);

typedef void keras_tensor_fn(void *context, const char *path, struct weight_shape shape,
                             const float *values);

/* The reverse: gives each tensor, with the path and shape that it has in a .weights.h5 file. */
void keras_visit_weights(const char *architecture, const struct model *model,
                         const float *parameters, keras_tensor_fn *visit, void *context);

/* Takes Keras' names for a loss, such as "mse" or "SparseCategoricalCrossentropy". */
bool keras_parse_loss(const char *name, enum loss *loss);
