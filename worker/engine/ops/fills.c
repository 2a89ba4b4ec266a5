/* Ops that make a tensor from a few values. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "worker/engine/ops/conversions.h"
#include "worker/engine/ops/numbers.h"
#include "worker/engine/ops/view.h"

static enum status run_fill(const struct op_call *call, struct error *err)
{
    struct tensor_shape shape, given = operand_shape(call, 1);
    if (operand_sizes(call, 0, &shape, err) != STATUS_OK ||
        tensor_shape_check(&shape, err) != STATUS_OK)
        return error_status(err);
    if (given.rank > 1 || tensor_shape_count(&given) != 1)
        return error_set(err, STATUS_INVALID, "it fills with one value, not with %s",
                         tensor_shape_text(&given));
    return view_broadcast(call, 1, &shape, call->outputs, err);
}

static enum status run_broadcast(const struct op_call *call, struct error *err)
{
    struct tensor_shape shape, given = operand_shape(call, 0);
    if (operand_sizes(call, 1, &shape, err) != STATUS_OK ||
        tensor_shape_check(&shape, err) != STATUS_OK)
        return error_status(err);
    bool fits = given.rank <= shape.rank;
    for (int i = 0; i < given.rank && fits; i++)
        fits = given.dims[i] == 1 || given.dims[i] == shape.dims[shape.rank - given.rank + i];
    if (!fits)
        return error_set(err, STATUS_INVALID, "cannot broadcast %s to %s",
                         tensor_shape_text(&given), tensor_shape_text(&shape));
    return view_broadcast(call, 0, &shape, call->outputs, err);
}

static enum status run_zeros(const struct op_call *call, struct error *err)
{
    enum status st = tensor_create(call->inputs->type, &call->inputs->shape, call->outputs, err);
    if (st == STATUS_OK)
        view_fill(call->outputs, NULL);
    return st;
}

static enum status run_ones(const struct op_call *call, struct error *err)
{
    enum dtype type = call->inputs->type;
    enum number_kind kind = number_kind_of(type);
    if (kind == NUMBER_NONE)
        return operand_refuse_type(call->inputs, err);
    union number one = kind == NUMBER_REAL ? (union number){.real = 1} : (union number){.bits = 1};
    enum status st = tensor_create(type, &call->inputs->shape, call->outputs, err);
    if (st == STATUS_OK && tensor_count(call->outputs) > 0) {
        numbers_store(call->outputs, 0, &one, 1);
        memcpy(&one, call->outputs->data, dtype_size(type));
        view_fill(call->outputs, &one);
    }
    return st;
}

/* Negative if the steps lead nowhere, or away from the limit. */
static double range_length(enum dtype type, union number start, union number limit,
                           union number delta)
{
    if (number_kind_of(type) == NUMBER_REAL) {
        if (delta.real == 0 ||
            !(delta.real > 0 ? start.real <= limit.real : start.real >= limit.real))
            return -1;
        return ceil(number_round(type, number_round(type, limit.real - start.real) / delta.real));
    }
    if (delta.whole == 0 ||
        (delta.whole > 0 ? start.whole > limit.whole : start.whole < limit.whole))
        return -1;
    uint64_t distance = delta.whole > 0 ? limit.bits - start.bits : start.bits - limit.bits;
    uint64_t step = delta.whole > 0 ? delta.bits : -delta.bits;
    uint64_t length = distance / step + (distance % step != 0);
    return (double)length;
}

static enum status run_range(const struct op_call *call, struct error *err)
{
    enum dtype type = call->inputs->type;
    enum number_kind kind = number_kind_of(type);
    if (kind == NUMBER_NONE || kind == NUMBER_BITS || type == DTYPE_BOOL)
        return operand_refuse_type(call->inputs, err);
    union number given[3];
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        if (operand_check_same_type(call->inputs, &call->inputs[i], err) != STATUS_OK ||
            operand_check_rank(call, i, RANKS_SCALAR, err) != STATUS_OK)
            return error_status(err);
        numbers_load(&given[i], &call->inputs[i], 0, 1);
    }
    const union number start = given[0], delta = given[2];
    double length = range_length(type, start, given[1], delta);
    if (!(length >= 0 && length < 0x1p63))
        return error_set(err, STATUS_INVALID, "its steps do not lead from its start to its limit");
    if (tensor_create(type, &(struct tensor_shape){1, {(int64_t)length}}, call->outputs, err) !=
        STATUS_OK)
        return error_status(err);
    for (size_t i = 0; i < (size_t)length; i++) {
        union number value = {.bits = start.bits + i * delta.bits};
        if (kind == NUMBER_REAL)
            value.real =
                start.real + number_round(type, number_round(type, (double)i) * delta.real);
        numbers_store(call->outputs, i, &value, 1);
    }
    return STATUS_OK;
}

static enum status prepare_one_hot(const struct node *node, void *axis, struct error *err)
{
    *(int64_t *)axis = attribute_is_set(node, "axis") ? attribute(node, "axis")->integer : -1;
    if (*(int64_t *)axis < -1)
        return error_set(err, STATUS_INVALID, "of negative axes, it takes only -1");
    return STATUS_OK;
}

/* `after` counts the values that follow each place along the new axis. */
static void put_ones(const struct tensor *indices, size_t depth, size_t after, const void *on,
                     const void *off, const struct tensor *out)
{
    view_fill(out, off);
    size_t size = dtype_size(out->type);
    for (size_t i = 0, count = tensor_count(indices); i < count; i++) {
        uint64_t index = (uint64_t)tensor_integer(indices, i);
        size_t place = (i / after * depth + index) * after + i % after;
        if (index < depth)
            memcpy((uint8_t *)out->data + place * size, on, size);
    }
}

static enum status run_one_hot(const struct op_call *call, struct error *err)
{
    const struct tensor *indices = call->inputs, *on = &call->inputs[2], *off = &call->inputs[3];
    struct tensor_shape shape = operand_shape(call, 0);
    int64_t depth;
    int axis;
    if (operand_check_indices(indices, err) != STATUS_OK ||
        operand_integer(call, 1, &depth, err) != STATUS_OK ||
        operand_check_rank(call, 2, RANKS_SCALAR, err) != STATUS_OK ||
        operand_check_rank(call, 3, RANKS_SCALAR, err) != STATUS_OK ||
        operand_check_same_type(on, off, err) != STATUS_OK ||
        axis_resolve(*(const int64_t *)call->settings, shape.rank + 1, &axis, err) != STATUS_OK ||
        shape_insert(&shape, axis, depth, err) != STATUS_OK ||
        result_create(call, on->type, &shape, call->outputs, err) != STATUS_OK)
        return error_status(err);
    put_ones(indices, (size_t)depth, shape_count_between(&shape, axis + 1, shape.rank), on->data,
             off->data, call->outputs);
    return STATUS_OK;
}

static enum status prepare_depth(const struct node *node, void *depth, struct error *err)
{
    (void)err;
    *(int64_t *)depth = attribute(node, "depth")->integer;
    return STATUS_OK;
}

/* The step of transforms takes any numbers, refuses those that OneHot passes over, and leaves it to
 * the client to make floats of its bytes. */
static enum status run_one_hot_step(const struct op_call *call, struct error *err)
{
    struct tensor labels = *call->inputs;
    struct tensor_shape shape = labels.shape;
    int64_t depth = *(const int64_t *)call->settings;
    bool is_real = dtype_is_real(labels.type);
    for (size_t i = 0, count = tensor_count(&labels); i < count; i++) {
        union number label = {.real = is_real ? 0 : (double)tensor_integer(&labels, i)};
        if (is_real)
            numbers_load(&label, &labels, i, 1);
        if (!(label.real >= 0 && label.real < (double)depth) ||
            (is_real && label.real != floor(label.real)))
            return error_set(err, STATUS_BAD_DATA,
                             "one_hot: %.17g is not a whole number from 0 to %" PRId64, label.real,
                             depth - 1);
    }
    if (shape_insert(&shape, shape.rank, depth, err) ||
        tensor_create(DTYPE_UINT8, &shape, call->outputs, err) ||
        (is_real && tensor_create(DTYPE_INT32, &call->inputs->shape, &labels, err)))
        return error_status(err);
    if (is_real)
        conversions_cast(call->inputs, &labels, 0);
    put_ones(&labels, (size_t)depth, 1, &(uint8_t){1}, NULL, call->outputs);
    if (is_real)
        tensor_release(&labels);
    return STATUS_OK;
}

static enum status prepare_scatter(const struct node *node, void *in_order, struct error *err)
{
    (void)err;
    *(bool *)in_order = attribute_flag_or(node, "validate_indices", true);
    return STATUS_OK;
}

static enum status scatter(const struct op_call *call, size_t count, struct error *err)
{
    const struct tensor *values = &call->inputs[2], *out = call->outputs;
    size_t size = dtype_size(out->type), next_index = 0;
    for (size_t i = 0, least = 0; i < count; i++) {
        size_t place = 0;
        for (int axis = 0; axis < out->shape.rank; axis++) {
            uint64_t index = (uint64_t)tensor_integer(call->inputs, next_index++);
            if (index >= (uint64_t)out->shape.dims[axis])
                return error_set(err, STATUS_INVALID, "index %zu is outside the shape %s", i,
                                 tensor_shape_text(&out->shape));
            place = place * (size_t)out->shape.dims[axis] + index;
        }
        if (*(const bool *)call->settings && place < least)
            return error_set(err, STATUS_INVALID, "index %zu is repeated, or out of order", i);
        least = place + 1;
        memcpy((uint8_t *)out->data + place * size,
               (const uint8_t *)values->data + (values->shape.rank ? i * size : 0), size);
    }
    return STATUS_OK;
}

static enum status run_sparse_to_dense(const struct op_call *call, struct error *err)
{
    const struct tensor *values = &call->inputs[2], *otherwise = &call->inputs[3];
    const struct tensor_shape *indices = &call->inputs->shape;
    struct tensor_shape shape;
    if (operand_check_indices(call->inputs, err) != STATUS_OK ||
        operand_sizes(call, 1, &shape, err) != STATUS_OK ||
        operand_check_rank(call, 2, RANKS_SCALAR_OR_VECTOR, err) != STATUS_OK ||
        operand_check_rank(call, 3, RANKS_SCALAR, err) != STATUS_OK ||
        operand_check_same_type(values, otherwise, err) != STATUS_OK)
        return error_status(err);
    int64_t count = indices->rank > 0 ? indices->dims[0] : 1;
    if (indices->rank > 2 || shape.rank == 0 ||
        shape.rank != (indices->rank == 2 ? indices->dims[1] : 1) ||
        (values->shape.rank > 0 && values->shape.dims[0] != count))
        return error_set(err, STATUS_INVALID, "indices %s and values %s do not fit the shape %s",
                         tensor_shape_text(indices), tensor_shape_text(&values->shape),
                         tensor_shape_text(&shape));
    if (tensor_create(values->type, &shape, call->outputs, err) != STATUS_OK)
        return error_status(err);
    view_fill(call->outputs, otherwise->data);
    return scatter(call, (size_t)count, err);
}

const struct op fill_ops[] = {
    {"BroadcastTo", "output", 2, 2, OP_WITH_ROWS(run_broadcast)},
    {"Fill", "output", 2, 2, .takes_narrow = true, OP_WITH_ROWS(run_fill)},
    {"OneHot", "output", 4, 4, OP_SETTINGS(int64_t, prepare_one_hot), OP_WITH_ROWS(run_one_hot)},
    {"OnesLike", "y", 1, 1, .takes_narrow = true, OP_WITH_ROWS(run_ones)},
    {"Range", "output", 3, 3, .run = run_range},
    {"SparseToDense", "dense", 4, 4, OP_SETTINGS(bool, prepare_scatter),
     .run = run_sparse_to_dense},
    {"ZerosLike", "y", 1, 1, .takes_narrow = true, OP_WITH_ROWS(run_zeros)},
    {"one_hot", NULL, 1, 1, OP_SETTINGS(int64_t, prepare_depth), OP_WITH_ROWS(run_one_hot_step),
     OP_SCHEMA({"one_hot"}, SHAPE_ONE_HOT, {WHOLE("depth", NULL, 1, 1 << 24)},
               "Turns each whole number from 0 to `depth - 1` into `depth` floats")},
    {0},
};
