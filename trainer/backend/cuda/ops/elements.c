/* The ops that keep the shape, and the head. */
#include "trainer/backend/cuda/ops/op.h"

/* All but a rescaling just copy. */
static float scale_of(const struct op *op)
{
    return op->layer->kind == LAYER_RESCALE ? op->layer->scale : 1;
}

static void scale_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct scale_args args = {(uint32_t)op->x.count,
                              scale_of(op),
                              op->layer->offset,
                              op->x.values,
                              {op->y.values, false}};
    OP_LAUNCH(op, LANE_MAIN, scale, &args);
}

static void scale_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct scale_args args = {(uint32_t)op->x.count, scale_of(op), 0, op->y.slopes, op_sink(op)};
    if (op->x.slopes)
        OP_LAUNCH(op, LANE_MAIN, scale, &args);
}

void op_plan_scale(struct op *op)
{
    op->forward = scale_forward;
    op->backward = scale_backward;
}

static void add_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct add_args args = {(uint32_t)op->x.count, op->addend, op->x.values, op->y.values};
    if (op->addend)
        OP_LAUNCH(op, LANE_MAIN, add, &args);
}

void op_plan_add(struct op *op, const float *sum)
{
    op->addend = sum;
    op->forward = add_forward;
    op->backward = scale_backward;
}

static void drop(const struct op *op, const struct feed *feed, const float *from, struct sink to)
{
    struct dropout_args args = {
        .elements = (uint32_t)op->x.count,
        .example_values = (uint32_t)shape_size(op->layer->input),
        .layer = (uint32_t)op_layer_index(op),
        .threshold = dropout_threshold(op->layer->rate),
        .scale = 1 / (1 - op->layer->rate),
        .step = feed->batch.step,
        .keys = feed->batch.keys,
        .from = from,
        .to = to,
    };
    OP_LAUNCH(op, LANE_MAIN, dropout, &args);
}

static void dropout_forward(const struct op *op, const struct feed *feed)
{
    if (feed->training)
        drop(op, feed, op->x.values, (struct sink){op->y.values, false});
    else
        scale_forward(op, feed);
}

static void dropout_backward(const struct op *op, const struct feed *feed)
{
    drop(op, feed, op->y.slopes, op_sink(op));
}

void op_plan_dropout(struct op *op)
{
    op->forward = dropout_forward;
    op->backward = dropout_backward;
}

static struct function_args function_of(const struct op *op)
{
    enum activation activation = op_activation(op);
    size_t channels = op->layer->input.channels;
    return (struct function_args){
        .elements = (uint32_t)(op->x.count / (activation == ACTIVATION_SOFTMAX ? channels : 1)),
        .channels = (uint32_t)channels,
        .activation = activation,
        .alpha = op->layer->alpha,
        .x = op->x.values,
        .dy = op->y.slopes,
        .y = op->y.values,
        .dx = op_sink(op),
    };
}

static void function_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct function_args args = function_of(op);
    OP_LAUNCH(op, LANE_MAIN, function_forward, &args);
}

static void function_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct function_args args = function_of(op);
    OP_LAUNCH(op, LANE_MAIN, function_backward, &args);
}

void op_plan_function(struct op *op)
{
    op->forward = function_forward;
    op->backward = function_backward;
}

static void plan_bias_gradient(struct op *op, struct range bias)
{
    float *gradients = op_gradients(op, bias);
    if (gradients)
        op->sum = column_sum_plan(op->shop->gpu, op->x.slopes, op->x.count / bias.count, bias.count,
                                  gradients);
}

static void bias_backward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    if (op->sum.fold_count == 0)
        return;
    gpu_follow(op->shop->gpu, LANE_WEIGHTS, LANE_MAIN);
    column_sum_run(op->shop->gpu, &op->sum, LANE_WEIGHTS);
}

static void activate_forward(const struct op *op, const struct feed *feed)
{
    (void)feed;
    struct activate_args args = {
        .elements = (uint32_t)op->x.count,
        .units = (uint32_t)op->layer->bias.count,
        .relu = op_activation(op) == ACTIVATION_RELU,
        .bias = op_parameters(op, op->layer->bias),
        .x = op->x.values,
        .y = op->y.values,
    };
    OP_LAUNCH(op, LANE_MAIN, activate, &args);
}

static void activate_backward(const struct op *op, const struct feed *feed)
{
    struct mask_args mask = {(uint32_t)op->y.count, op->y.values, op->y.slopes};
    if (op_activation(op) == ACTIVATION_RELU)
        OP_LAUNCH(op, LANE_MAIN, mask, &mask);
    bias_backward(op, feed);
}

void op_plan_activate(struct op *op)
{
    plan_bias_gradient(op, op->layer->bias);
    op->forward = activate_forward;
    op->backward = activate_backward;
}

static struct range head_bias(const struct op *op)
{
    return op->layer->kind == LAYER_DENSE ? op->layer->bias : (struct range){0};
}

static void head_forward(const struct op *op, const struct feed *feed)
{
    const struct workshop *shop = op->shop;
    struct head_args head = {
        .elements = (uint32_t)shop->batch,
        .head = model_head(shop->model),
        .step = feed->batch.step,
        .labels = feed->batch.labels,
        .images = feed->batch.images,
        .bias = op_parameters(op, head_bias(op)),
        .x = op->x.values,
        .predictions = shop->state.predictions,
        .dx = op->x.slopes,
        .outcomes = op->outcomes,
    };
    struct tally_args tally = {1, feed->batch.step, op->outcomes, shop->state.totals};
    OP_LAUNCH(op, LANE_MAIN, head, &head);
    gpu_follow(shop->gpu, LANE_WEIGHTS, LANE_MAIN);
    OP_LAUNCH(op, LANE_WEIGHTS, tally, &tally);
}

void op_plan_head(struct op *op)
{
    op->outcomes = op_alloc(op, op->shop->batch, sizeof(struct outcome));
    plan_bias_gradient(op, head_bias(op));
    op->forward = head_forward;
    op->backward = bias_backward;
}
