#include "worker/engine/ops/operands.h"

#include <inttypes.h>
#include <string.h>

#include "worker/engine/ops/numbers.h"

struct tensor_shape operand_shape(const struct op_call *call, size_t input)
{
    struct tensor_shape shape = call->inputs[input].shape;
    if (operand_is_stacked(call, input))
        shape_remove(&shape, 0);
    return shape;
}

enum status operand_refuse_type(const struct tensor *input, struct error *err)
{
    return error_set(err, STATUS_INVALID, "it cannot take %s", dtype_name(input->type));
}

enum status operand_refuse_rows(struct error *err)
{
    return error_set(err, STATUS_UNSUPPORTED, "these rows must be run one by one");
}

enum status operand_check_same_type(const struct tensor *a, const struct tensor *b,
                                    struct error *err)
{
    if (a->type == b->type)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, "it cannot take both %s and %s", dtype_name(a->type),
                     dtype_name(b->type));
}

enum status operand_check_indices(const struct tensor *input, struct error *err)
{
    if (number_kind_of(input->type) == NUMBER_WHOLE && input->type != DTYPE_BOOL)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, "an index cannot be %s", dtype_name(input->type));
}

enum status operand_check_rank(const struct op_call *call, size_t input, enum ranks ranks,
                               struct error *err)
{
    static const char *const names[] = {[RANKS_SCALAR] = "scalar",
                                        [RANKS_VECTOR] = "vector",
                                        [RANKS_SCALAR_OR_VECTOR] = "scalar or a vector",
                                        [RANKS_MATRIX] = "matrix"};
    const struct tensor_shape *shape = &call->inputs[input].shape;
    if (operand_is_stacked(call, input))
        return operand_refuse_rows(err);
    if (ranks >> shape->rank & 1)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, "input %zu must be a %s, not of shape %s", input,
                     names[ranks], tensor_shape_text(shape));
}

enum status operand_integers(const struct op_call *call, size_t input, enum ranks ranks,
                             struct integers *out, struct error *err)
{
    const struct tensor *tensor = &call->inputs[input];
    if (operand_check_rank(call, input, ranks, err) != STATUS_OK ||
        operand_check_indices(tensor, err) != STATUS_OK)
        return error_status(err);
    size_t count = tensor_count(tensor);
    if (count > INTEGERS_MAX)
        return error_set(err, STATUS_INVALID, "input %zu has too many values: %zu", input, count);
    for (out->count = 0; (size_t)out->count < count; out->count++)
        out->values[out->count] = tensor_integer(tensor, (size_t)out->count);
    return STATUS_OK;
}

enum status operand_integer(const struct op_call *call, size_t input, int64_t *out,
                            struct error *err)
{
    struct integers list;
    if (operand_integers(call, input, RANKS_SCALAR_OR_VECTOR, &list, err) != STATUS_OK)
        return error_status(err);
    if (list.count != 1)
        return error_set(err, STATUS_INVALID, "input %zu must have one value, not %d", input,
                         list.count);
    *out = list.values[0];
    return STATUS_OK;
}

enum status operand_float(const struct op_call *call, size_t input, float *out, struct error *err)
{
    if (call->inputs[input].type != DTYPE_FLOAT32)
        return operand_refuse_type(&call->inputs[input], err);
    enum status st = operand_check_rank(call, input, RANKS_SCALAR, err);
    if (st == STATUS_OK)
        *out = *(const float *)call->inputs[input].data;
    return st;
}

enum status operand_seed(const struct op_call *call, size_t input, struct philox *out,
                         struct error *err)
{
    struct integers list;
    if (operand_integers(call, input, RANKS_VECTOR, &list, err) != STATUS_OK)
        return error_status(err);
    if (list.count != 2)
        return error_set(err, STATUS_INVALID, "a seed has two values, not %d", list.count);
    *out = rng_stateless((uint64_t)list.values[0], (uint64_t)list.values[1]);
    return STATUS_OK;
}

enum status operand_sizes(const struct op_call *call, size_t input, struct tensor_shape *out,
                          struct error *err)
{
    struct integers list;
    *out = (struct tensor_shape){0};
    enum status st = operand_integers(call, input, RANKS_SCALAR_OR_VECTOR, &list, err);
    for (int i = 0; st == STATUS_OK && i < list.count; i++)
        st = shape_insert(out, i, list.values[i], err);
    return st;
}

enum status operand_axes(const struct op_call *call, size_t input, enum ranks ranks, int rank,
                         bool *named, struct error *err)
{
    struct integers list;
    if (operand_integers(call, input, ranks, &list, err) != STATUS_OK)
        return error_status(err);
    for (int i = 0, axis; i < list.count; i++) {
        if (axis_resolve(list.values[i], rank, &axis, err) != STATUS_OK)
            return error_status(err);
        if (named[axis])
            return error_set(err, STATUS_INVALID, "axis %d is named twice", axis);
        named[axis] = true;
    }
    return STATUS_OK;
}

enum status axis_prepare(const struct node *node, void *axis, struct error *err)
{
    (void)err;
    *(int64_t *)axis = attribute(node, "axis")->integer;
    return STATUS_OK;
}

enum status axis_resolve(int64_t axis, int rank, int *out, struct error *err)
{
    if (axis < -rank || axis >= rank)
        return error_set(err, STATUS_INVALID, "there is no axis %" PRId64 " in %d dimensions", axis,
                         rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return STATUS_OK;
}

enum status shape_insert(struct tensor_shape *shape, int axis, int64_t size, struct error *err)
{
    if (shape->rank == TENSOR_RANK_MAX)
        return error_set(err, STATUS_LIMIT, "a tensor has at most %d dimensions", TENSOR_RANK_MAX);
    memmove(shape->dims + axis + 1, shape->dims + axis,
            (size_t)(shape->rank++ - axis) * sizeof(int64_t));
    shape->dims[axis] = size;
    return STATUS_OK;
}

void shape_remove(struct tensor_shape *shape, int axis)
{
    memmove(shape->dims + axis, shape->dims + axis + 1,
            (size_t)(--shape->rank - axis) * sizeof(int64_t));
}

size_t shape_count_between(const struct tensor_shape *shape, int first, int end)
{
    size_t count = 1;
    for (int i = first; i < end; i++)
        count *= (size_t)shape->dims[i];
    return count;
}

static enum status add_rows(const struct op_call *call, struct tensor_shape *shape,
                            struct error *err)
{
    return call->stacked ? shape_insert(shape, 0, (int64_t)call->rows, err) : STATUS_OK;
}

enum status result_create(const struct op_call *call, enum dtype type,
                          const struct tensor_shape *shape, struct tensor *out, struct error *err)
{
    struct tensor_shape whole = *shape;
    enum status st = add_rows(call, &whole, err);
    return st == STATUS_OK ? tensor_create(type, &whole, out, err) : st;
}

enum status result_share(const struct op_call *call, const struct tensor *tensor,
                         const struct tensor_shape *shape, struct tensor *out, struct error *err)
{
    struct tensor_shape whole = *shape;
    if (tensor->type == DTYPE_OBJECT)
        return operand_refuse_type(tensor, err);
    if (add_rows(call, &whole, err) != STATUS_OK || tensor_shape_check(&whole, err) != STATUS_OK)
        return error_status(err);
    ASSERT(tensor_shape_count(&whole) == tensor_count(tensor));
    *out = tensor_share(tensor);
    out->shape = whole;
    return STATUS_OK;
}
