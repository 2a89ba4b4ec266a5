/* saved_model.h: a TensorFlow SavedModel in one file. The weights are constants in its graph, so it
 * needs no `variables` folder, and pays no heed to one. */
#pragma once

#include "common/storage/output_file.h"
#include "trainer/export/export_graph.h"

enum {
    /* A protobuf message must be under 2 GiB. The ops of the largest simple model take under 1 MiB
     * of that, and those of any other under 4. */
    SAVED_MODEL_PARAMETERS_MAX = ((1U << 31) - (1U << 20)) / sizeof(float),
    SAVED_MODEL_GRAPH_PARAMETERS_MAX = ((1U << 31) - (4U << 20)) / sizeof(float),
};

MUST_USE enum status saved_model_write(const struct export_graph *export_graph,
                                       struct output_file *file, struct error *err);
