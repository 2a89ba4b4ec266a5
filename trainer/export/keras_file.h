/* keras_file.h: a model in Keras 3's `.keras` format, with no optimizer. */
#pragma once

#include "common/storage/output_file.h"
#include "trainer/export/outline.h"

MUST_USE enum status keras_file_write(const struct outline *outline, struct output_file *file,
                                      struct error *err);
