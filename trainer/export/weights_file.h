/* weights_file.h: the HDF5 file of Keras 3's weights, made in memory. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "trainer/model/weight_shape.h"

struct weights_file;

struct weights_file *weights_file_start(void);
/* Makes the groups on the way. weights_file_finish reports any failure. */
void weights_file_put(struct weights_file *file, const char *path, struct weight_shape shape,
                      const float *values);
/* Appends the content to `out`, and frees the file. */
MUST_USE enum status weights_file_finish(struct weights_file *file, struct bytes *out,
                                         struct error *err);
