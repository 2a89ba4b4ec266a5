/* Batch normalisation. cuDNN's cannot leave out the padding of a short batch inside one graph. */
#include "trainer/backend/cuda/ops/op.h"

static size_t run_count(const struct op *op)
{
    return (op->x.count / op->layer->input.channels + NORM_RUN - 1) / NORM_RUN;
}

static struct norm_args by_values(const struct op *op, const struct feed *feed)
{
    struct norm_args args = op->norm.args;
    args.step = feed->batch.step;
    return args;
}

static struct norm_args by_runs(const struct op *op, const struct feed *feed)
{
    struct norm_args args = by_values(op, feed);
    args.elements = (uint32_t)run_count(op) * args.channels;
    return args;
}

static void norm_forward(const struct op *op, const struct feed *feed)
{
    struct norm_args runs = by_runs(op, feed), values = by_values(op, feed);
    struct norm_settle_args settle = op->norm.settle;
    settle.step = feed->batch.step;
    if (!feed->training)
        settle.moments = NULL;
    if (settle.moments)
        OP_LAUNCH(op, LANE_MAIN, norm_measure, &runs);
    if (settle.moments && op->norm.merge.elements > 0)
        OP_LAUNCH(op, LANE_MAIN, norm_merge, &op->norm.merge);
    OP_LAUNCH(op, LANE_MAIN, norm_settle, &settle);
    OP_LAUNCH(op, LANE_MAIN, norm_forward, &values);
}

static void copy_gradient(const struct op *op, const float *from, struct range to)
{
    struct scale_args copy = {(uint32_t)to.count, 1, 0, from, {op_gradients(op, to), false}};
    if (to.count > 0)
        OP_LAUNCH(op, LANE_WEIGHTS, scale, &copy);
}

static void norm_backward(const struct op *op, const struct feed *feed)
{
    struct norm_args runs = by_runs(op, feed), values = by_values(op, feed);
    if (values.sums) {
        OP_LAUNCH(op, LANE_MAIN, norm_shares, &runs);
        column_sum_run(op->shop->gpu, &op->sum, LANE_MAIN);
        gpu_follow(op->shop->gpu, LANE_WEIGHTS, LANE_MAIN);
        copy_gradient(op, values.sums, op->layer->bias);
        copy_gradient(op, values.sums + values.channels, op->layer->kernel);
    }
    if (op->x.slopes)
        OP_LAUNCH(op, LANE_MAIN, norm_backward, &values);
}

static void plan_moments(struct op *op)
{
    size_t channels = op->layer->input.channels, runs = run_count(op);
    struct moments *moments = op_alloc(op, runs * channels, sizeof *moments);
    op->norm.settle.moments = op->norm.args.moments = moments;
    op->norm.settle.rows = (uint32_t)runs;
    size_t run = column_sum_run_length(runs), rows = (runs + run - 1) / run;
    if (rows == 1)
        return;
    op->norm.merge = (struct norm_merge_args){
        .elements = (uint32_t)(rows * channels),
        .rows = (uint32_t)runs,
        .channels = (uint32_t)channels,
        .run = (uint32_t)run,
        .from = moments,
        .to = op_alloc(op, rows * channels, sizeof *moments),
    };
    op->norm.settle.moments = op->norm.merge.to;
    op->norm.settle.rows = (uint32_t)rows;
}

static void plan_sums(struct op *op)
{
    size_t columns = 2 * op->layer->input.channels, runs = run_count(op);
    float *sums = op_alloc(op, columns, sizeof(float));
    op->norm.args.sums = sums;
    op->norm.args.shares = op_alloc(op, runs * columns, sizeof(float));
    op->sum = column_sum_plan(op->shop->gpu, op->norm.args.shares, runs, columns, sums);
}

void op_plan_norm(struct op *op)
{
    const struct layer *layer = op->layer;
    struct norm_channel *settled = op_alloc(op, layer->input.channels, sizeof *settled);
    op->norm.args = (struct norm_args){
        .elements = (uint32_t)op->x.count,
        .channels = (uint32_t)layer->input.channels,
        .pixels = (uint32_t)(layer->input.height * layer->input.width),
        .relu = op_activation(op) == ACTIVATION_RELU,
        .x = op->x.values,
        .dy = op->y.slopes,
        .settled = settled,
        .y = op->y.values,
        .dx = op_sink(op),
    };
    op->norm.settle = (struct norm_settle_args){
        .elements = (uint32_t)layer->input.channels,
        .epsilon = layer->epsilon,
        .momentum = layer->momentum,
        .gamma = op_parameters(op, layer->kernel),
        .beta = op_parameters(op, layer->bias),
        .mean = op_parameters(op, layer->mean),
        .variance = op_parameters(op, layer->variance),
        .mean_gradient = op_gradients(op, layer->mean),
        .variance_gradient = op_gradients(op, layer->variance),
        .settled = settled,
    };
    if (!layer->frozen)
        plan_moments(op);
    if (!layer->frozen && op->y.slopes)
        plan_sums(op);
    op->forward = norm_forward;
    op->backward = norm_backward;
}
