/* stored_type.h: values as a table's file stores them, and as one of our dtypes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/array/dtype.h"
#include "common/base/bytes.h"

enum stored_kind {
    STORED_UNSIGNED,
    STORED_SIGNED,
    STORED_FLOAT,
    STORED_STRING, /* of any length, or opaque; its size counts as 1 */
};

struct stored_type {
    uint8_t kind;
    uint8_t size; /* 1, 2, 4 or 8 */
    uint8_t is_big_endian;
};

bool stored_type_is_valid(struct stored_type type);
/* Such as "float16". */
const char *stored_type_name(struct stored_type type);
/* The narrowest that holds its values; for uint64, the lower half of them. */
enum dtype stored_type_dtype(struct stored_type type);
/* Whether the stored bytes are already values of `dtype`. */
bool stored_type_is(struct stored_type type, enum dtype dtype);

/* `dtype` is the type's own, or for uint64 also float64. False if a value has wrapped round. */
bool stored_type_convert(struct stored_type type, const uint8_t *in, size_t count, enum dtype dtype,
                         uint8_t *out);

/* Takes a uint64 size, and so many bytes, off the front. False if they are not there. */
bool stored_take_sized(struct span *from, struct span *piece);
