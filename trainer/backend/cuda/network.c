#include "trainer/backend/cuda/network.h"

#include "common/base/alloc.h"
#include "trainer/backend/cuda/blas.h"
#include "trainer/backend/cuda/column_sum.h"
#include "trainer/backend/cuda/dnn.h"
#include "trainer/backend/cuda/kernels.h"
#include "trainer/backend/cuda/stem.h"

enum op_kind {
    OP_STEM,
    OP_CONV, /* this and OP_DENSE are the product alone */
    OP_DENSE,
    OP_POOL,
    OP_ACTIVATE, /* a layer's bias and ReLU */
    OP_SOFTMAX,  /* the last layer's bias, and the loss */
};

struct tensor {
    float *values;
    float *slopes; /* the loss's gradient; NULL before the first weights, where it is of no use */
    size_t count;
};

struct op {
    enum op_kind kind;
    const struct layer *layer;
    struct tensor x, y;
    struct dnn_layer *dnn;
    struct column_sum bias_gradient;
};

struct network {
    struct gpu *gpu;
    struct blas *blas;
    struct dnn *dnn; /* NULL unless a layer needs it */
    const struct model *model;
    size_t batch;
    struct state state;
    struct tensor input;
    struct stem stem;
    struct outcome *outcomes;
    struct op ops[2 * MODEL_LAYERS_MAX];
    size_t op_count, first_dense;
};

static float *parameters(const struct network *network, struct range range)
{
    return range.count ? network->state.buffers[BUFFER_PARAMETERS] + range.first : NULL;
}

static float *gradients(const struct network *network, struct range range)
{
    return range.count ? network->state.buffers[BUFFER_GRADIENTS] + range.first : NULL;
}

static float *alloc_floats(struct network *network, size_t count)
{
    return gpu_alloc(network->gpu, count * sizeof(float));
}

/* Its output starts as its input, for an op that works in place. */
static struct op *add_op(struct network *network, enum op_kind kind, const struct layer *layer)
{
    struct op *op = &network->ops[network->op_count++];
    struct tensor x = op == network->ops ? network->input : op[-1].y;
    *op = (struct op){.kind = kind, .layer = layer, .x = x, .y = x};
    return op;
}

static void add_dnn_layer(struct network *network, struct op *op)
{
    if (!network->dnn)
        network->dnn = dnn_create(network->gpu);
    struct dnn_tensors tensors = {
        .x = op->x.values,
        .w = parameters(network, op->layer->kernel),
        .y = op->y.values,
        .dx = op->x.slopes,
        .dw = gradients(network, op->layer->kernel),
        .dy = op->y.slopes,
    };
    op->dnn = dnn_add(network->dnn, op->layer, network->batch, &tensors);
}

static void add_transform(struct network *network, enum op_kind kind, const struct layer *layer)
{
    struct op *op = add_op(network, kind, layer);
    op->y.count = network->batch * shape_size(layer->output);
    op->y.values = alloc_floats(network, op->y.count);
    if (op->x.slopes || layer->kernel.count > 0)
        op->y.slopes = alloc_floats(network, op->y.count);
    if (kind != OP_DENSE)
        add_dnn_layer(network, op);
}

static void add_activation(struct network *network, const struct layer *layer)
{
    if (layer->bias.count == 0 && layer->activation == ACTIVATION_LINEAR)
        return;
    bool last = layer->activation == ACTIVATION_SOFTMAX;
    struct op *op = add_op(network, last ? OP_SOFTMAX : OP_ACTIVATE, layer);
    if (op > network->ops && op[-1].kind == OP_POOL) /* whose backward pass reads its output */
        op->y.values = alloc_floats(network, op->y.count);
    size_t units = layer->bias.count;
    if (units > 0)
        op->bias_gradient = column_sum_plan(network->gpu, op->x.slopes, op->x.count / units, units,
                                            gradients(network, layer->bias));
}

/* Returns how many layers it took. */
static size_t add_stem(struct network *network)
{
    const struct layer *layers = network->model->layers;
    struct op *op = add_op(network, OP_STEM, layers);
    op->y.count = network->batch * shape_size(layers[1].output);
    op->y.values = alloc_floats(network, op->y.count);
    op->y.slopes = alloc_floats(network, op->y.count);
    struct stem_tensors tensors = {
        .x = op->x.values,
        .parameters = parameters(network, layers->kernel),
        .dy = op->y.slopes,
        .y = op->y.values,
        .gradients = gradients(network, layers->kernel),
    };
    network->stem = stem_plan(network->gpu, network->model, network->batch, &tensors);
    return STEM_LAYERS;
}

/* Returns how many layers it took. */
static size_t add_layer(struct network *network, const struct layer *layer)
{
    size_t taken = 1;
    switch (layer->kind) {
    case LAYER_CONV:
        add_transform(network, OP_CONV, layer);
        /* A maximum commutes with the bias and ReLU, and after it they have less to do. */
        if (layer[1].kind == LAYER_MAX_POOL && layer[1].activation == ACTIVATION_LINEAR)
            add_transform(network, OP_POOL, &layer[taken++]);
        break;
    case LAYER_MAX_POOL:
        add_transform(network, OP_POOL, layer);
        break;
    case LAYER_DENSE:
        add_transform(network, OP_DENSE, layer);
        break;
    default:
        break;
    }
    add_activation(network, layer);
    return taken;
}

struct network *network_create(struct gpu *gpu, const struct backend_config *config,
                               const struct state *state)
{
    const struct model *model = config->model;
    struct network *network = ALLOC(struct network);
    network->gpu = gpu;
    network->blas = blas_create(gpu);
    network->model = model;
    network->batch = config->batch_max;
    network->state = *state;
    network->input.count = network->batch * shape_size(model->input);
    network->input.values = alloc_floats(network, network->input.count);
    network->outcomes = gpu_alloc(gpu, network->batch * sizeof(struct outcome));
    size_t added = stem_suits(model) ? add_stem(network) : 0;
    while (added < model->layer_count && gpu_ok(gpu))
        added += add_layer(network, &model->layers[added]);
    while (gpu_ok(gpu) && network->ops[network->first_dense].kind != OP_DENSE)
        network->first_dense++;
    return network;
}

void network_destroy(struct network *network)
{
    if (!network)
        return;
    dnn_destroy(network->dnn);
    blas_destroy(network->blas);
    free(network);
}

static void dense_forward(struct network *network, const struct op *op)
{
    struct product y = {
        .rows = network->batch,
        .columns = op->layer->units,
        .depth = op->layer->input.channels,
        .a = op->x.values,
        .b = parameters(network, op->layer->kernel),
        .c = op->y.values,
    };
    blas_multiply(network->blas, LANE_MAIN, &y);
}

static void dense_backward_data(struct network *network, const struct op *op)
{
    struct product dx = {
        .rows = network->batch,
        .columns = op->layer->input.channels,
        .depth = op->layer->units,
        .a = op->y.slopes,
        .b = parameters(network, op->layer->kernel),
        .b_transposed = true,
        .c = op->x.slopes,
    };
    blas_multiply(network->blas, LANE_MAIN, &dx);
}

static void dense_backward_kernel(struct network *network, const struct op *op, enum lane lane)
{
    struct product dw = {
        .rows = op->layer->input.channels,
        .columns = op->layer->units,
        .depth = network->batch,
        .a = op->x.values,
        .a_transposed = true,
        .b = op->y.slopes,
        .c = gradients(network, op->layer->kernel),
    };
    blas_multiply(network->blas, lane, &dw);
}

static void activate_forward(struct network *network, const struct op *op)
{
    struct activate_args args = {
        .elements = (uint32_t)op->x.count,
        .units = (uint32_t)op->layer->bias.count,
        .relu = op->layer->activation == ACTIVATION_RELU,
        .bias = parameters(network, op->layer->bias),
        .x = op->x.values,
        .y = op->y.values,
    };
    CUDA(network->gpu, launch_activate(&args, network->gpu->streams[LANE_MAIN]));
}

static void softmax_forward(struct network *network, const struct op *op, struct uploaded batch)
{
    struct gpu *gpu = network->gpu;
    struct softmax_args softmax = {
        .elements = (uint32_t)network->batch,
        .classes = (uint32_t)op->layer->units,
        .step = batch.step,
        .labels = batch.labels,
        .bias = parameters(network, op->layer->bias),
        .x = op->x.values,
        .probabilities = network->state.predictions,
        .dx = op->x.slopes,
        .outcomes = network->outcomes,
    };
    struct tally_args tally = {1, batch.step, network->outcomes, network->state.totals};
    CUDA(gpu, launch_softmax(&softmax, gpu->streams[LANE_MAIN]));
    gpu_follow(gpu, LANE_WEIGHTS, LANE_MAIN);
    CUDA(gpu, launch_tally(&tally, gpu->streams[LANE_WEIGHTS]));
}

static void activate_backward(struct network *network, const struct op *op)
{
    struct mask_args mask = {(uint32_t)op->y.count, op->y.values, op->y.slopes};
    if (op->layer->activation == ACTIVATION_RELU)
        CUDA(network->gpu, launch_mask(&mask, network->gpu->streams[LANE_MAIN]));
    if (op->layer->bias.count > 0) {
        gpu_follow(network->gpu, LANE_WEIGHTS, LANE_MAIN);
        column_sum_run(network->gpu, &op->bias_gradient, LANE_WEIGHTS);
    }
}

/* The first layer passes nothing further back, which leaves the main lane free for its weights. */
static enum lane take_kernel_lane(struct network *network, const struct op *op)
{
    if (!op->x.slopes)
        return LANE_MAIN;
    gpu_follow(network->gpu, LANE_WEIGHTS, LANE_MAIN);
    return LANE_WEIGHTS;
}

static void op_forward(struct network *network, const struct op *op, struct uploaded batch)
{
    switch (op->kind) {
    case OP_STEM:
        stem_forward(network->gpu, &network->stem);
        break;
    case OP_CONV:
    case OP_POOL:
        dnn_run(op->dnn, DNN_FORWARD, LANE_MAIN);
        break;
    case OP_DENSE:
        dense_forward(network, op);
        break;
    case OP_ACTIVATE:
        activate_forward(network, op);
        break;
    case OP_SOFTMAX:
        softmax_forward(network, op, batch);
        break;
    }
}

static void op_backward(struct network *network, const struct op *op)
{
    switch (op->kind) {
    case OP_STEM:
        stem_backward(network->gpu, &network->stem);
        break;
    case OP_CONV:
        dnn_run(op->dnn, DNN_BACKWARD_FILTER, take_kernel_lane(network, op));
        if (op->x.slopes)
            dnn_run(op->dnn, DNN_BACKWARD_DATA, LANE_MAIN);
        break;
    case OP_DENSE:
        dense_backward_kernel(network, op, take_kernel_lane(network, op));
        if (op->x.slopes)
            dense_backward_data(network, op);
        break;
    case OP_POOL:
        dnn_run(op->dnn, DNN_BACKWARD_DATA, LANE_MAIN);
        break;
    case OP_ACTIVATE:
    case OP_SOFTMAX:
        activate_backward(network, op);
        break;
    }
}

void network_forward(struct network *network, struct uploaded batch)
{
    struct load_args load = {
        .elements = (uint32_t)network->input.count,
        .image_values = (uint32_t)shape_size(network->model->input),
        .step = batch.step,
        .images = batch.images,
        .y = network->input.values,
    };
    CUDA(network->gpu, launch_load(&load, network->gpu->streams[LANE_MAIN]));
    for (size_t i = 0; i < network->op_count; i++)
        op_forward(network, &network->ops[i], batch);
}

void network_backward(struct network *network, int range)
{
    size_t first = range == EXCHANGE_DENSE ? network->first_dense : 0;
    size_t end = range == EXCHANGE_DENSE ? network->op_count : network->first_dense;
    for (size_t i = end; i-- > first && network->ops[i].y.slopes;)
        op_backward(network, &network->ops[i]);
}
