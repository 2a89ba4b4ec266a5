/* dtype.h: the element types of columns and batches. Elements are little-endian.
 * The numbers are TensorFlow's, and are part of the wire protocol and the client library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum dtype {
    DTYPE_FLOAT32 = 1,
    DTYPE_FLOAT64 = 2,
    DTYPE_INT32 = 3,
    DTYPE_UINT8 = 4,
    DTYPE_INT16 = 5,
    DTYPE_INT8 = 6,
    DTYPE_INT64 = 9,
    DTYPE_UINT16 = 17,
};

/* 0 for a number that is no dtype. */
size_t dtype_size(enum dtype dtype);
const char *dtype_name(enum dtype dtype);

static inline bool dtype_is_real(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64;
}
