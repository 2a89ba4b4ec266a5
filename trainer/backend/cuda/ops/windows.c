/* Pooling and depthwise convolution. Both do so little with each value that memory sets the pace.
 */
#include "common/base/minmax.h"
#include "trainer/backend/cuda/ops/op.h"

enum {
    SHARE_PIXELS_MIN = 32,
    SHARE_PIXELS_PER_TAP = 4, /* so the shares take a quarter of y's memory at most */
};

static struct window_args describe(const struct op *op)
{
    const struct layer *layer = op->layer;
    return (struct window_args){
        .elements = (uint32_t)op->y.count,
        .down = {(uint32_t)layer->input.height, (uint32_t)layer->output.height,
                 (uint32_t)layer->window_height, (uint32_t)layer->stride_height,
                 (uint32_t)layer->padding.top},
        .across = {(uint32_t)layer->input.width, (uint32_t)layer->output.width,
                   (uint32_t)layer->window_width, (uint32_t)layer->stride_width,
                   (uint32_t)layer->padding.left},
        .channels = (uint32_t)layer->input.channels,
        .multiplier = (uint32_t)(layer->output.channels / layer->input.channels),
        .rows = (uint32_t)(op->shop->batch * layer->output.height),
        .x = op->x.values,
        .w = op_parameters(op, layer->kernel),
        .dy = op->y.slopes,
        .y = op->y.values,
        .dx = op_sink(op),
    };
}

static void pool_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    OP_LAUNCH(op, LANE_MAIN, pool_forward, &op->window);
}

static void pool_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct window_args args = op->window;
    args.elements = (uint32_t)op->x.count;
    OP_LAUNCH(op, LANE_MAIN, pool_backward, &args);
}

void op_plan_pool(struct op *op)
{
    if (op_pools_by_dnn(op)) {
        op_plan_dnn_pool(op);
        return;
    }
    op->window = describe(op);
    if (op->layer->kind == LAYER_MAX_POOL)
        op->window.winners = op_alloc(op, op->y.count, sizeof(uint32_t));
    op->forward = pool_forward;
    op->backward = pool_backward;
}

static size_t share_rows(const struct window_args *args)
{
    return (args->rows + args->run - 1) / args->run;
}

static void depthwise_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    OP_LAUNCH(op, LANE_MAIN, depthwise_forward, &op->window);
}

static void depthwise_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct window_args args = op->window;
    if (args.shares) {
        enum lane lane = op_take_weights_lane(op);
        args.elements = (uint32_t)(share_rows(&args) * op->layer->kernel.count);
        OP_LAUNCH(op, lane, depthwise_shares, &args);
        column_sum_run(op->shop->gpu, &op->sum, lane);
    }
    args.elements = (uint32_t)op->x.count;
    if (op->x.slopes)
        OP_LAUNCH(op, LANE_MAIN, depthwise_backward, &args);
}

void op_plan_depthwise(struct op *op)
{
    const struct layer *layer = op->layer;
    op->window = describe(op);
    op->forward = depthwise_forward;
    op->backward = depthwise_backward;
    float *gradients = op_gradients(op, layer->kernel);
    if (!gradients)
        return;
    size_t pixels =
        SHARE_PIXELS_MIN + SHARE_PIXELS_PER_TAP * layer->window_height * layer->window_width;
    op->window.run = (uint32_t)min_u64(pixels / layer->output.width + 1, op->window.rows);
    size_t rows = share_rows(&op->window);
    op->window.shares = op_alloc(op, rows * layer->kernel.count, sizeof(float));
    op->sum =
        column_sum_plan(op->shop->gpu, op->window.shares, rows, layer->kernel.count, gradients);
}
