/* values.h: values as an HDF5 file stores them, and as one of our dtypes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/array/dtype.h"

enum hdf5_kind {
    HDF5_UNSIGNED,
    HDF5_SIGNED,
    HDF5_FLOAT,
    HDF5_STRING, /* of any length, or opaque; its size counts as 1 */
};

struct hdf5_type {
    uint8_t kind;
    uint8_t size; /* 1, 2, 4 or 8 */
    uint8_t is_big_endian;
};

bool hdf5_type_is_valid(struct hdf5_type type);
/* Such as "float16". */
const char *hdf5_type_name(struct hdf5_type type);
/* The narrowest that holds its values; for uint64, the lower half of them. */
enum dtype hdf5_type_dtype(struct hdf5_type type);
/* Whether the stored bytes are already values of `dtype`. */
bool hdf5_type_is(struct hdf5_type type, enum dtype dtype);

/* `dtype` is the type's own, or for uint64 also float64. False if a value has wrapped round. */
bool hdf5_values_convert(struct hdf5_type type, const uint8_t *in, size_t count, enum dtype dtype,
                         uint8_t *out);
