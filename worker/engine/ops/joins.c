/* Ops that put tensors side by side, or inside a border. */
#include <string.h>

#include "worker/engine/ops/view.h"

static enum status refuse_shapes(const struct tensor_shape *first, const struct tensor_shape *other,
                                 struct error *err)
{
    return error_set(err, STATUS_INVALID, "cannot join %s with %s", tensor_shape_text(first),
                     tensor_shape_text(other));
}

/* Along an axis of the result, which the inputs have too unless it `is_new`. */
static enum status join(const struct op_call *call, size_t count, const struct tensor_shape *shape,
                        int axis, bool is_new, struct error *err)
{
    for (size_t i = 1; i < count; i++)
        if (operand_check_same_type(call->inputs, &call->inputs[i], err) != STATUS_OK)
            return error_status(err);
    if (result_create(call, call->inputs->type, shape, call->outputs, err) != STATUS_OK)
        return error_status(err);
    struct view view = view_of(shape);
    for (size_t i = 0; i < count; i++) {
        view.sizes[axis] = is_new ? 1 : operand_shape(call, i).dims[axis];
        view_put(call, i, &view);
        view.start += view.sizes[axis] * view.steps[axis];
    }
    return STATUS_OK;
}

static enum status run_pack(const struct op_call *call, struct error *err)
{
    struct tensor_shape shape = operand_shape(call, 0);
    for (size_t i = 1; i < call->input_count; i++) {
        struct tensor_shape other = operand_shape(call, i);
        if (!tensor_shape_equal(&shape, &other))
            return refuse_shapes(&shape, &other, err);
    }
    int axis;
    if (axis_resolve(*(const int64_t *)call->settings, shape.rank + 1, &axis, err) != STATUS_OK ||
        shape_insert(&shape, axis, (int64_t)call->input_count, err) != STATUS_OK)
        return error_status(err);
    return join(call, call->input_count, &shape, axis, true, err);
}

static enum status run_concat(const struct op_call *call, struct error *err)
{
    size_t count = call->input_count - 1;
    struct tensor_shape first = operand_shape(call, 0), shape = first;
    int64_t asked;
    int axis;
    if (operand_integer(call, count, &asked, err) != STATUS_OK ||
        axis_resolve(asked, first.rank, &axis, err) != STATUS_OK)
        return error_status(err);
    for (size_t i = 1; i < count; i++) {
        struct tensor_shape other = operand_shape(call, i), alike = other;
        alike.dims[axis] = first.dims[axis];
        if (!tensor_shape_equal(&first, &alike))
            return refuse_shapes(&first, &other, err);
        shape.dims[axis] += other.dims[axis];
    }
    return join(call, count, &shape, axis, false, err);
}

/* Two for each axis: before, and after. */
static enum status read_borders(const struct op_call *call, const struct tensor_shape *shape,
                                struct integers *borders, struct error *err)
{
    if (operand_integers(call, 1, RANKS_MATRIX, borders, err) != STATUS_OK)
        return error_status(err);
    const struct tensor_shape *given = &call->inputs[1].shape;
    if (given->dims[0] != shape->rank || given->dims[1] != 2)
        return error_set(err, STATUS_INVALID, "cannot pad %s with paddings of shape %s",
                         tensor_shape_text(shape), tensor_shape_text(given));
    for (int i = 0; i < borders->count; i++)
        if (borders->values[i] < 0 || borders->values[i] > INT64_MAX / 4)
            return error_set(err, STATUS_INVALID, "a padding is negative, or too large");
    if (call->input_count < 3)
        return STATUS_OK;
    if (operand_check_same_type(call->inputs, &call->inputs[2], err) != STATUS_OK)
        return error_status(err);
    return operand_check_rank(call, 2, RANKS_SCALAR, err);
}

/* Leaves the border unset unless it `fills`. */
static enum status pad(const struct op_call *call, bool fills, struct integers *borders,
                       struct error *err)
{
    struct tensor_shape shape = operand_shape(call, 0), padded = shape;
    if (read_borders(call, &shape, borders, err) != STATUS_OK)
        return error_status(err);
    for (int i = 0; i < shape.rank; i++)
        padded.dims[i] += borders->values[2 * i] + borders->values[2 * i + 1];
    if (result_create(call, call->inputs->type, &padded, call->outputs, err) != STATUS_OK)
        return error_status(err);
    if (fills)
        view_fill(call->outputs, call->input_count == 3 ? call->inputs[2].data : NULL);
    struct view view = view_of(&padded);
    for (int i = 0; i < shape.rank; i++) {
        view.start += borders->values[2 * i] * view.steps[i];
        view.sizes[i] = shape.dims[i];
    }
    view_put(call, 0, &view);
    return STATUS_OK;
}

static enum status run_pad(const struct op_call *call, struct error *err)
{
    return pad(call, true, &(struct integers){0}, err);
}

/* The settings say how many values at the edge are left out of the mirror image. */
static enum status prepare_mirror(const struct node *node, void *skipped, struct error *err)
{
    *(int64_t *)skipped = attribute_is(node, "mode", "REFLECT");
    if (!*(int64_t *)skipped && !attribute_is(node, "mode", "SYMMETRIC"))
        return error_set(err, STATUS_INVALID, "mode must be REFLECT or SYMMETRIC");
    return STATUS_OK;
}

static void mirror(const struct tensor *out, int axis, const int64_t border[2], int64_t skipped)
{
    size_t bytes =
        shape_count_between(&out->shape, axis + 1, out->shape.rank) * dtype_size(out->type);
    int64_t size = (int64_t)bytes, length = out->shape.dims[axis];
    uint8_t *end = (uint8_t *)out->data + tensor_bytes(out);
    for (uint8_t *line = out->data; line < end; line += length * size) {
        uint8_t *first = line + border[0] * size, *last = line + (length - border[1] - 1) * size;
        for (int64_t i = 0; i < border[0]; i++)
            memcpy(first - (i + 1) * size, first + (i + skipped) * size, bytes);
        for (int64_t i = 0; i < border[1]; i++)
            memcpy(last + (i + 1) * size, last - (i + skipped) * size, bytes);
    }
}

static enum status run_mirror_pad(const struct op_call *call, struct error *err)
{
    struct tensor_shape shape = operand_shape(call, 0);
    struct integers borders = {0};
    int64_t skipped = *(const int64_t *)call->settings;
    if (pad(call, false, &borders, err) != STATUS_OK)
        return error_status(err);
    for (int i = 0; i < shape.rank; i++) {
        const int64_t *border = &borders.values[2 * i];
        if (border[0] + skipped > shape.dims[i] || border[1] + skipped > shape.dims[i])
            return error_set(err, STATUS_INVALID, "axis %d of %s is too short to mirror so far", i,
                             tensor_shape_text(&shape));
        if (border[0] || border[1])
            mirror(call->outputs, i + (call->stacked != NULL), border, skipped);
    }
    return STATUS_OK;
}

const struct op join_ops[] = {
    {"ConcatV2", "output", 3, OP_INPUTS_MAX, OP_WITH_ROWS(run_concat)},
    {"MirrorPad", "output", 2, 2, OP_SETTINGS(int64_t, prepare_mirror),
     OP_WITH_ROWS(run_mirror_pad)},
    {"Pack", "output", 1, OP_INPUTS_MAX, OP_SETTINGS(int64_t, axis_prepare),
     OP_WITH_ROWS(run_pack)},
    {"Pad", "output", 2, 2, OP_WITH_ROWS(run_pad)},
    {"PadV2", "output", 3, 3, OP_WITH_ROWS(run_pad)},
    {0},
};
