/* The ops that cuBLAS and cuDNN do, and the fused stem that stands in for two of them. */
#include "common/base/minmax.h"
#include "trainer/backend/cuda/ops/op.h"

static void dense_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct product y = {
        .rows = op->shop->batch,
        .columns = op->layer->units,
        .depth = op->layer->input.channels,
        .a = op->x.values,
        .b = op_parameters(op, op->layer->kernel),
        .c = op->y.values,
    };
    blas_multiply(op->shop->blas, LANE_MAIN, &y);
}

static void dense_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct product dw = {
        .rows = op->layer->input.channels,
        .columns = op->layer->units,
        .depth = op->shop->batch,
        .a = op->x.values,
        .a_transposed = true,
        .b = op->y.slopes,
        .c = op_gradients(op, op->layer->kernel),
    };
    struct product dx = {
        .rows = op->shop->batch,
        .columns = op->layer->input.channels,
        .depth = op->layer->units,
        .a = op->y.slopes,
        .b = op_parameters(op, op->layer->kernel),
        .b_transposed = true,
        .c = op->x.slopes,
        .adds = op->adds,
    };
    if (dw.c)
        blas_multiply(op->shop->blas, op_take_weights_lane(op), &dw);
    if (dx.c)
        blas_multiply(op->shop->blas, LANE_MAIN, &dx);
}

void op_plan_dense(struct op *op)
{
    op->forward = dense_forward;
    op->backward = dense_backward;
}

static void dnn_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    if (op->pad.elements > 0)
        OP_LAUNCH(op, LANE_MAIN, move, &op->pad);
    dnn_run(op->dnn, DNN_FORWARD, LANE_MAIN);
}

static void dnn_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    if (op_gradients(op, op->layer->kernel))
        dnn_run(op->dnn, DNN_BACKWARD_FILTER, op_take_weights_lane(op));
    if (op->x.slopes)
        dnn_run(op->dnn, DNN_BACKWARD_DATA, LANE_MAIN);
    if (op->x.slopes && op->pad.elements > 0)
        op_move_back(op, op->pad, op->padded.slopes);
}

/* `layer` is the op's as cuDNN is to see it, and `x` is its input. */
static void plan_dnn(struct op *op, const struct layer *layer, struct tensor x, bool adds)
{
    struct workshop *shop = op->shop;
    if (!shop->dnn)
        shop->dnn = dnn_create(shop->gpu);
    struct dnn_tensors tensors = {
        .x = x.values,
        .w = op_parameters(op, layer->kernel),
        .y = op->y.values,
        .dx = x.slopes,
        .dw = op_gradients(op, layer->kernel),
        .dy = op->y.slopes,
        .adds_to_dx = adds,
    };
    op->dnn = dnn_add(shop->dnn, layer, shop->batch, &tensors);
    op->forward = dnn_forward;
    op->backward = dnn_backward;
}

bool op_pools_by_dnn(const struct op *op)
{
    return op->layer->kind == LAYER_MAX_POOL && layer_is_simple(op->layer) && !op->adds;
}

void op_plan_dnn_pool(struct op *op)
{
    plan_dnn(op, op->layer, op->x, false);
}

/* cuDNN pads both ends of an axis alike, and by less than a window. Returns its part, and leaves
 * the rest. Padding at the far end matters only if it changes the number of windows. */
static size_t take_even_padding(size_t size, size_t window, size_t stride, size_t *before,
                                size_t *after)
{
    size_t mirrored = size + 2 * *before, padded = size + *before + *after;
    if (mirrored >= window && (mirrored - window) / stride == (padded - window) / stride)
        *after = *before;
    size_t even = min_u64(min_u64(*before, *after), window - 1);
    *before -= even;
    *after -= even;
    return even;
}

void op_plan_conv(struct op *op)
{
    struct layer layer = *op->layer;
    struct padding rest = layer.padding;
    size_t rows = take_even_padding(layer.input.height, layer.window_height, layer.stride_height,
                                    &rest.top, &rest.bottom);
    size_t columns = take_even_padding(layer.input.width, layer.window_width, layer.stride_width,
                                       &rest.left, &rest.right);
    layer.padding = (struct padding){rows, rows, columns, columns};
    if (rest.top + rest.bottom + rest.left + rest.right == 0) {
        plan_dnn(op, &layer, op->x, op->adds);
        return;
    }
    layer.input = shape_padded(layer.input, rest);
    op->padded.count = op->shop->batch * shape_size(layer.input);
    op->padded.values = op_alloc(op, op->padded.count, sizeof(float));
    if (op->x.slopes)
        op->padded.slopes = op_alloc(op, op->padded.count, sizeof(float));
    op->pad = op_pad_move(op, rest, op->padded.values);
    plan_dnn(op, &layer, op->padded, false);
}

static void forward_by_stem(const struct op *op, const struct feed *feed)
{
    (void)feed;
    stem_forward(op->shop->gpu, &op->stem);
}

static void backward_by_stem(const struct op *op, const struct feed *feed)
{
    (void)feed;
    stem_backward(op->shop->gpu, &op->stem);
}

void op_plan_stem(struct op *op)
{
    struct stem_tensors tensors = {
        .x = op->x.values,
        .parameters = op_parameters(op, op->layer->kernel),
        .dy = op->y.slopes,
        .y = op->y.values,
        .gradients = op_gradients(op, op->layer->kernel),
    };
    op->stem = stem_plan(op->shop->gpu, op->shop->model, op->shop->batch, &tensors);
    op->forward = forward_by_stem;
    op->backward = backward_by_stem;
}
