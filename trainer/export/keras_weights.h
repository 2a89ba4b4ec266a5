/* keras_weights.h: the HDF5 file in which Keras 3 keeps a model's weights. */
#pragma once

#include "common/base/bytes.h"
#include "common/storage/output_file.h"
#include "trainer/export/export_graph.h"

/* For the export graph's layers. Appends the file's content to `out`, and touches no disk. */
MUST_USE enum status keras_weights_encode(const struct export_graph *export_graph,
                                          struct bytes *out, struct error *err);

/* For the layers of the Keras architecture that the model was built from. */
MUST_USE enum status keras_weights_write_original(const char *architecture,
                                                  const struct model *model,
                                                  const float *parameters, struct output_file *to,
                                                  struct error *err);
