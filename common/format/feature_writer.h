/* feature_writer.h: values as a serialized tf.train.Feature. */
#pragma once

#include "common/array/dtype.h"
#include "common/base/bytes.h"

/* Appends a float list for a real dtype, and otherwise an int64 list. */
void feature_write_numbers(const uint8_t *values, enum dtype dtype, size_t count,
                           struct bytes *out);

/* Appends a bytes list. Each string has its size before it, as in row.h. */
void feature_write_strings(struct span strings, struct bytes *out);
