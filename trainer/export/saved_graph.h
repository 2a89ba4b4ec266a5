/* saved_graph.h: an export graph as TensorFlow's ops, for inference. */
#pragma once

#include "common/base/bytes.h"
#include "trainer/export/export_graph.h"

/* Appends a GraphDef's nodes. An input's is named with its export layer's key, and the output's
 * with the export graph's `output_name`. Users' names are not used, as a node's may hold few
 * characters. */
void saved_graph_put(struct bytes *out, const struct export_graph *export_graph);
