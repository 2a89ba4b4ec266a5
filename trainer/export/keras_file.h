/* keras_file.h: a model in Keras 3's `.keras` format, with no optimizer. */
#pragma once

#include "common/storage/output_file.h"
#include "trainer/export/export_graph.h"

MUST_USE enum status keras_file_write(const struct export_graph *export_graph,
                                      struct output_file *file, struct error *err);
