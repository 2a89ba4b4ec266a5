/* StridedSlice, which is Python's x[a:b:c, i, ..., None]. */
#include <inttypes.h>

#include "common/base/minmax.h"
#include "worker/engine/ops/view.h"

/* Each has a bit for each subscript. */
struct masks {
    uint32_t open_begin, open_end, ellipsis, new_axis, single;
};

struct slicing {
    const struct masks *masks;
    struct integers begins, ends, strides;
    struct tensor_shape from, to;
    struct view view;
    int axis; /* the next of `from` */
};

static enum status prepare(const struct node *node, void *settings, struct error *err)
{
    struct masks *masks = settings;
    *masks = (struct masks){.open_begin = (uint32_t)attribute(node, "begin_mask")->integer,
                            .open_end = (uint32_t)attribute(node, "end_mask")->integer,
                            .ellipsis = (uint32_t)attribute(node, "ellipsis_mask")->integer,
                            .new_axis = (uint32_t)attribute(node, "new_axis_mask")->integer,
                            .single = (uint32_t)attribute(node, "shrink_axis_mask")->integer};
    if (masks->ellipsis & (masks->ellipsis - 1))
        return error_set(err, STATUS_INVALID, "a slice has at most one ellipsis");
    return STATUS_OK;
}

static enum status take_whole(struct slicing *slicing, int end_axis, struct error *err)
{
    enum status st = STATUS_OK;
    for (; slicing->axis < end_axis && st == STATUS_OK; slicing->axis++)
        st = shape_insert(&slicing->to, slicing->to.rank, slicing->from.dims[slicing->axis], err);
    return st;
}

static enum status take_single(struct slicing *slicing, int subscript, struct error *err)
{
    int axis = slicing->axis++;
    int64_t size = slicing->from.dims[axis], index = slicing->begins.values[subscript];
    if (slicing->strides.values[subscript] < 0)
        return error_set(err, STATUS_INVALID, "a single index cannot have a negative stride");
    if (index < -size || index >= size)
        return error_set(err, STATUS_INVALID, "axis %d of %s has no index %" PRId64, axis,
                         tensor_shape_text(&slicing->from), index);
    slicing->view.start += (index < 0 ? index + size : index) * slicing->view.steps[axis];
    slicing->view.sizes[axis] = 1;
    return STATUS_OK;
}

/* Going backwards, the bounds are -1 and size - 1. */
static int64_t bound(int64_t index, int64_t size, bool backwards)
{
    return max_i64(0 - backwards, min_i64(size - backwards, index < 0 ? index + size : index));
}

static enum status take_range(struct slicing *slicing, int subscript, struct error *err)
{
    int axis = slicing->axis++;
    int64_t size = slicing->from.dims[axis];
    /* A longer stride takes the same one value, and could overflow. */
    int64_t stride = max_i64(-size - 1, min_i64(size + 1, slicing->strides.values[subscript]));
    bool backwards = stride < 0;
    int64_t begin = slicing->begins.values[subscript], end = slicing->ends.values[subscript];
    if (slicing->masks->open_begin >> subscript & 1)
        begin = backwards ? INT64_MAX : INT64_MIN;
    if (slicing->masks->open_end >> subscript & 1)
        end = backwards ? INT64_MIN : INT64_MAX;
    begin = bound(begin, size, backwards);
    end = bound(end, size, backwards);
    int64_t count = max_i64(0, (end - begin + stride + (backwards ? 1 : -1)) / stride);
    slicing->view.start += begin * slicing->view.steps[axis];
    slicing->view.steps[axis] *= stride;
    slicing->view.sizes[axis] = count;
    return shape_insert(&slicing->to, slicing->to.rank, count, err);
}

static enum status take(struct slicing *slicing, int subscript, struct error *err)
{
    const struct masks *masks = slicing->masks;
    if (masks->ellipsis >> subscript & 1) {
        int end_axis = slicing->from.rank;
        for (int later = subscript + 1; later < slicing->begins.count; later++)
            end_axis -= !(masks->new_axis >> later & 1);
        return take_whole(slicing, end_axis, err);
    }
    if (masks->new_axis >> subscript & 1)
        return shape_insert(&slicing->to, slicing->to.rank, 1, err);
    if (slicing->axis == slicing->from.rank)
        return error_set(err, STATUS_INVALID, "there are too many subscripts for %s",
                         tensor_shape_text(&slicing->from));
    if (slicing->strides.values[subscript] == 0)
        return error_set(err, STATUS_INVALID, "a stride cannot be 0");
    return (masks->single >> subscript & 1 ? take_single : take_range)(slicing, subscript, err);
}

static enum status run(const struct op_call *call, struct error *err)
{
    struct slicing slicing = {.masks = call->settings, .from = operand_shape(call, 0)};
    if (operand_integers(call, 1, RANKS_VECTOR, &slicing.begins, err) != STATUS_OK ||
        operand_integers(call, 2, RANKS_VECTOR, &slicing.ends, err) != STATUS_OK ||
        operand_integers(call, 3, RANKS_VECTOR, &slicing.strides, err) != STATUS_OK)
        return error_status(err);
    if (slicing.ends.count != slicing.begins.count || slicing.strides.count != slicing.begins.count)
        return error_set(err, STATUS_INVALID, "its begins, ends and strides differ in number");
    slicing.view = view_of(&slicing.from);
    for (int i = 0; i < slicing.begins.count; i++)
        if (take(&slicing, i, err) != STATUS_OK)
            return error_status(err);
    if (take_whole(&slicing, slicing.from.rank, err) != STATUS_OK)
        return error_status(err);
    return view_take(call, 0, &slicing.view, &slicing.to, call->outputs, err);
}

const struct op strided_slice_ops[] = {
    {"StridedSlice", "output", 4, 4, .takes_narrow = true, OP_SETTINGS(struct masks, prepare),
     OP_WITH_ROWS(run), .use = USE_EDITS},
    {0},
};
