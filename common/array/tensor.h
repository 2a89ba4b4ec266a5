/* tensor.h: an array with a type and a shape, as TensorFlow's graphs pass them.
 * A tensor is a small value that holds a share of its memory. Threads may share that memory, and
 * nobody writes to it unless tensor_is_sole. Zeroed, a tensor holds nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/array/dtype.h"
#include "common/base/bytes.h"
#include "common/base/error.h"

enum {
    TENSOR_RANK_MAX = 8,
    TENSOR_BYTES_MAX = 2000 << 20, /* a reply with one must fit a gRPC message */
    TENSOR_SHAPE_TEXT_BYTES = 24 * TENSOR_RANK_MAX,
};

struct tensor_shape {
    int rank;
    int64_t dims[TENSOR_RANK_MAX];
};

struct tensor {
    enum dtype type;
    /* How `data` holds the values. An int64 tensor may be stored as uint8, int16 or int32, which
     * saves pixels from ever taking eight bytes. Otherwise it is `type`. */
    enum dtype stored;
    struct tensor_shape shape;
    void *data; /* row-major, and aligned for the stored type */
    struct tensor_memory *memory;
};

/* For the shape of a tensor. Its sizes that are not 0 have a product of at most 2^40. */
size_t tensor_shape_count(const struct tensor_shape *shape);
bool tensor_shape_equal(const struct tensor_shape *a, const struct tensor_shape *b);
/* Refuses sizes that no tensor may have. */
MUST_USE enum status tensor_shape_check(const struct tensor_shape *shape, struct error *err);
/* "[64,28,28]", for a message; it lasts to the end of the caller's block. */
#define tensor_shape_text(shape) tensor_shape_format((shape), (char[TENSOR_SHAPE_TEXT_BYTES]){0})
const char *tensor_shape_format(const struct tensor_shape *shape, char *text);

/* The values are unset. These check the type, the shape and the thread's budget. */
MUST_USE enum status tensor_create(enum dtype type, const struct tensor_shape *shape,
                                   struct tensor *out, struct error *err);
/* Copies the strings. */
MUST_USE enum status tensor_create_strings(const struct tensor_shape *shape,
                                           const struct span *values, struct tensor *out,
                                           struct error *err);
/* Takes over numbers from malloc, even on failure. */
MUST_USE enum status tensor_adopt(enum dtype type, enum dtype stored,
                                  const struct tensor_shape *shape, void *data, struct tensor *out,
                                  struct error *err);
/* Of values that outlast every share. It is never sole, so nothing writes to them. */
struct tensor tensor_borrow(enum dtype type, const struct tensor_shape *shape, const void *data);
/* A scalar whose `data` is the object. The last share to go destroys it. */
struct tensor tensor_wrap(void *object, void (*destroy)(void *object));

struct tensor tensor_share(const struct tensor *tensor);
void tensor_release(struct tensor *tensor);
void tensor_release_all(struct tensor *tensors, size_t count);
bool tensor_is_sole(const struct tensor *tensor);

static inline size_t tensor_count(const struct tensor *tensor)
{
    return tensor_shape_count(&tensor->shape);
}

static inline size_t tensor_bytes(const struct tensor *tensor)
{
    return tensor_count(tensor) * dtype_size(tensor->stored);
}

/* A share of one index of the first dimension. */
struct tensor tensor_row(const struct tensor *tensor, size_t index);
/* Joins tensors of one type and shape along a new first dimension. There is at least one. */
MUST_USE enum status tensor_stack(const struct tensor *const *rows, size_t count,
                                  struct tensor *out, struct error *err);

/* Makes `stored` the same as `type`. */
MUST_USE enum status tensor_widen(struct tensor *tensor, struct error *err);
/* Strings set in a tensor from tensor_create point into others. This copies them into its own. */
MUST_USE enum status tensor_own_strings(struct tensor *tensor, struct error *err);

/* For a tensor of integers or bools. */
int64_t tensor_integer(const struct tensor *tensor, size_t index);
