/* operands.h: an op's inputs and outputs as one row sees them, so that one kernel can serve as both
 * `run` and `run_rows`. Where an input must be the same for every row and is stacked, the answer is
 * STATUS_UNSUPPORTED, which has the executor run the op row by row. */
#pragma once

#include "worker/engine/ops/op.h"

/* In a table, for such a kernel. */
#define OP_WITH_ROWS(kernel) .run = (kernel), .run_rows = (kernel)
#define OP_SCHEMA(...)                                                                             \
    .schema = &(const struct schema)                                                               \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define OP_SETTINGS(type, reader) .settings_size = sizeof(type), .prepare = (reader)

enum {
    INTEGERS_MAX = 31 /* as many as a slice's masks can describe */
};

/* The ranks that an input may have. */
enum ranks {
    RANKS_SCALAR = 1,
    RANKS_VECTOR = 2,
    RANKS_SCALAR_OR_VECTOR = 3,
    RANKS_MATRIX = 4,
};

/* Sizes, axes and the like. */
struct integers {
    int count;
    int64_t values[INTEGERS_MAX];
};

static inline bool operand_is_stacked(const struct op_call *call, size_t input)
{
    return call->stacked && call->stacked[input];
}

struct tensor_shape operand_shape(const struct op_call *call, size_t input);

/* These set the error, and return its status. */
MUST_USE enum status operand_refuse_type(const struct tensor *input, struct error *err);
MUST_USE enum status operand_refuse_rows(struct error *err);

MUST_USE enum status operand_check_same_type(const struct tensor *a, const struct tensor *b,
                                             struct error *err);
MUST_USE enum status operand_check_indices(const struct tensor *input, struct error *err);

/* These are for inputs that must be the same for every row. */
MUST_USE enum status operand_check_rank(const struct op_call *call, size_t input, enum ranks ranks,
                                        struct error *err);
MUST_USE enum status operand_integers(const struct op_call *call, size_t input, enum ranks ranks,
                                      struct integers *out, struct error *err);
/* A scalar, or a vector of one. */
MUST_USE enum status operand_integer(const struct op_call *call, size_t input, int64_t *out,
                                     struct error *err);
/* A float32 scalar. */
MUST_USE enum status operand_float(const struct op_call *call, size_t input, float *out,
                                   struct error *err);
/* The generator that a stateless op's pair of integers stands for. */
MUST_USE enum status operand_seed(const struct op_call *call, size_t input, struct philox *out,
                                  struct error *err);
/* The sizes are not checked. */
MUST_USE enum status operand_sizes(const struct op_call *call, size_t input,
                                   struct tensor_shape *out, struct error *err);
/* Sets the flag of each axis that it names. None may come twice. */
MUST_USE enum status operand_axes(const struct op_call *call, size_t input, enum ranks ranks,
                                  int rank, bool *named, struct error *err);

/* A `prepare` for settings that are one int64_t, from the attribute "axis". */
MUST_USE enum status axis_prepare(const struct node *node, void *axis, struct error *err);
/* One that is negative counts from the end. */
MUST_USE enum status axis_resolve(int64_t axis, int rank, int *out, struct error *err);
MUST_USE enum status shape_insert(struct tensor_shape *shape, int axis, int64_t size,
                                  struct error *err);
void shape_remove(struct tensor_shape *shape, int axis);
/* The product of the sizes from `first` up to `end`. */
size_t shape_count_between(const struct tensor_shape *shape, int first, int end);

/* These take the shape of one row. */
MUST_USE enum status result_create(const struct op_call *call, enum dtype type,
                                   const struct tensor_shape *shape, struct tensor *out,
                                   struct error *err);
/* Shares the tensor, which must have that many values. */
MUST_USE enum status result_share(const struct op_call *call, const struct tensor *tensor,
                                  const struct tensor_shape *shape, struct tensor *out,
                                  struct error *err);
