/* The layers that only move values. Each is a copy between two views of the same box. */
#include "trainer/backend/cuda/ops/op.h"

static struct view whole(struct shape shape)
{
    return (struct view){0, (uint32_t)shape_size(shape), (uint32_t)(shape.width * shape.channels),
                         (uint32_t)shape.channels, 1};
}

static uint32_t view_stride(struct view view, size_t axis)
{
    return axis == 0 ? view.row : axis == 1 ? view.column : view.channel;
}

static struct move_args move_box(const struct op *op, struct shape box, struct view from,
                                 struct view to)
{
    return (struct move_args){
        .elements = (uint32_t)(op->shop->batch * shape_size(box)),
        .height = (uint32_t)box.height,
        .width = (uint32_t)box.width,
        .channels = (uint32_t)box.channels,
        .from_view = from,
        .to_view = to,
        .from = op->x.values,
        .to = {op->y.values, false},
    };
}

struct move_args op_pad_move(const struct op *op, struct padding padding, float *padded)
{
    struct shape box = op->layer->input;
    struct view to = whole(shape_padded(box, padding));
    to.first = (uint32_t)(padding.top * to.row + padding.left * to.column);
    struct move_args move = move_box(op, box, whole(box), to);
    move.to.values = padded;
    return move;
}

static struct move_args concatenation(const struct op *op)
{
    const struct layer *layer = op->layer;
    struct view to = whole(layer->output);
    for (size_t i = 0; i < op->source; i++) {
        struct shape before = model_value_shape(op->shop->model, layer->sources[i]);
        to.first += (uint32_t)shape_axis(before, layer->axis) * view_stride(to, layer->axis);
    }
    struct shape box = model_value_shape(op->shop->model, layer->sources[op->source]);
    return move_box(op, box, whole(box), to);
}

static struct move_args permutation(const struct op *op)
{
    const size_t *axes = op->layer->axes;
    struct view x = whole(op->layer->input);
    struct view from = {0, x.example, view_stride(x, axes[0]), view_stride(x, axes[1]),
                        view_stride(x, axes[2])};
    return move_box(op, op->layer->output, from, whole(op->layer->output));
}

static struct move_args cut(const struct op *op)
{
    struct view to = whole(op->layer->output), from = to;
    from.first = (uint32_t)op->layer->first_value;
    from.example = (uint32_t)shape_size(op->layer->input);
    return move_box(op, op->layer->output, from, to);
}

void op_move_back(const struct op *op, struct move_args move, const float *slopes)
{
    struct move_args back = move;
    back.from_view = move.to_view;
    back.to_view = move.from_view;
    back.from = slopes;
    back.to = op_sink(op);
    OP_LAUNCH(op, LANE_MAIN, move, &back);
}

static void move_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    OP_LAUNCH(op, LANE_MAIN, move, &op->move);
}

static void move_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    if (op->x.slopes)
        op_move_back(op, op->move, op->y.slopes);
}

void op_plan_move(struct op *op)
{
    enum layer_kind kind = op->layer->kind;
    if (kind == LAYER_PAD)
        op->move = op_pad_move(op, op->layer->padding, op->y.values);
    else if (kind == LAYER_CONCATENATE)
        op->move = concatenation(op);
    else
        op->move = kind == LAYER_PERMUTE ? permutation(op) : cut(op);
    op->forward = move_forward;
    op->backward = move_backward;
}
