/* Turns a model's layers into a list of ops, and gives them their tensors. */
#include "trainer/backend/cuda/network.h"

#include <string.h>

#include "common/base/alloc.h"
#include "trainer/backend/cuda/ops/op.h"

struct value {
    struct tensor tensor;
    size_t readers_left; /* that have no op yet */
};

struct network {
    struct workshop shop;
    struct value values[MODEL_LAYERS_MAX + 1];
    struct op *ops;
    size_t op_count, op_capacity, first_dense;
    bool has_frozen;
};

static struct tensor new_tensor(struct network *network, struct shape shape, bool has_slopes)
{
    struct tensor tensor = {.count = network->shop.batch * shape_size(shape)};
    tensor.values = gpu_alloc(network->shop.gpu, tensor.count * sizeof(float));
    if (has_slopes)
        tensor.slopes = gpu_alloc(network->shop.gpu, tensor.count * sizeof(float));
    return tensor;
}

static struct tensor *output_of(struct network *network, const struct layer *layer)
{
    return &network->values[layer - network->shop.model->layers + 1].tensor;
}

/* The result is valid until the next is added. */
static struct op *add_op(struct network *network, const struct layer *layer, struct tensor x,
                         struct tensor y)
{
    network->ops =
        alloc_grow(network->ops, &network->op_capacity, network->op_count + 1, sizeof(struct op));
    struct op *op = memset(&network->ops[network->op_count++], 0, sizeof *op);
    op->shop = &network->shop;
    op->layer = layer;
    op->x = x;
    op->y = y;
    return op;
}

/* An op from one of a layer's sources to its output, which the first source's makes. */
static struct op *add_reader(struct network *network, const struct layer *layer, size_t source)
{
    struct tensor *y = output_of(network, layer);
    if (source == 0)
        *y = new_tensor(network, layer->output, layer->has_gradient);
    struct value *x = &network->values[layer->sources[source]];
    struct op *op = add_op(network, layer, x->tensor, *y);
    op->source = source;
    op->adds = --x->readers_left > 0;
    return op;
}

static bool has_relu(const struct network *network, const struct layer *layer)
{
    const struct model *model = network->shop.model;
    return model_own_activation(model, (size_t)(layer - model->layers)) == ACTIVATION_RELU;
}

/* For a layer that changes no value. It needs no op unless its gradient has to be added. */
static void add_identity(struct network *network, const struct layer *layer)
{
    struct tensor x = network->values[layer->sources[0]].tensor;
    bool is_shared = x.slopes && model_readers(network->shop.model, layer->sources[0]) > 1;
    if (is_shared || has_relu(network, layer))
        op_plan_scale(add_reader(network, layer, 0));
    else
        *output_of(network, layer) = x;
}

static void add_sum(struct network *network, const struct layer *layer)
{
    const float *sum = NULL;
    for (size_t source = 0; source < layer->source_count; source++) {
        struct op *op = add_reader(network, layer, source);
        op_plan_add(op, sum);
        sum = source == 0 ? op->x.values : op->y.values;
    }
}

/* The layer, less its bias and ReLU. */
static void add_transform(struct network *network, const struct layer *layer)
{
    op_plan_fn *plan = NULL;
    switch (layer->kind) {
    case LAYER_CONV:
        plan = op_plan_conv;
        break;
    case LAYER_DENSE:
        plan = op_plan_dense;
        break;
    case LAYER_DEPTHWISE:
        plan = op_plan_depthwise;
        break;
    case LAYER_MAX_POOL:
    case LAYER_AVERAGE_POOL:
        plan = op_plan_pool;
        break;
    case LAYER_PAD:
    case LAYER_PERMUTE:
    case LAYER_CONCATENATE:
    case LAYER_INPUT:
        plan = op_plan_move;
        break;
    case LAYER_DROPOUT:
        plan = op_plan_dropout;
        break;
    case LAYER_BATCH_NORM:
        plan = op_plan_norm;
        break;
    case LAYER_RESCALE:
        plan = op_plan_scale;
        break;
    case LAYER_ACTIVATION:
        plan = op_plan_function;
        break;
    case LAYER_ADD:
    case LAYER_FLATTEN:
    case LAYER_RESHAPE:
        break;
    }
    if (plan)
        for (size_t source = 0; source < layer->source_count; source++)
            plan(add_reader(network, layer, source));
    else if (layer->source_count > 1)
        add_sum(network, layer);
    else
        add_identity(network, layer);
}

static bool needs_activating(const struct network *network, const struct layer *layer)
{
    const struct model *model = network->shop.model;
    bool head_adds_bias =
        layer->kind == LAYER_DENSE && layer == &model->layers[model->layer_count - 1];
    if (layer->kind == LAYER_BATCH_NORM || layer->kind == LAYER_ACTIVATION || head_adds_bias)
        return false;
    return layer->bias.count > 0 || has_relu(network, layer);
}

/* Applies the layer's bias and ReLU to the last op's output: in place, where that is safe. */
static void add_activation(struct network *network, const struct layer *layer, struct tensor *y)
{
    struct tensor x = *y;
    if (op_pools_by_dnn(&network->ops[network->op_count - 1]))
        y->values = gpu_alloc(network->shop.gpu, y->count * sizeof(float));
    op_plan_activate(add_op(network, layer, x, *y));
}

/* Returns how many layers it took. */
static size_t add_layer(struct network *network, size_t index)
{
    const struct layer *layer = &network->shop.model->layers[index];
    /* A maximum commutes with the bias and ReLU, and after it they have less to do. */
    size_t taken = stem_is_pooled_conv(network->shop.model, index) ? 2 : 1;
    for (size_t i = 0; i < taken; i++)
        add_transform(network, &layer[i]);
    if (needs_activating(network, layer))
        add_activation(network, layer, output_of(network, &layer[taken - 1]));
    return taken;
}

/* Returns how many layers it took. */
static size_t add_stem(struct network *network)
{
    const struct layer *layers = network->shop.model->layers;
    struct tensor *y = output_of(network, &layers[1]);
    *y = new_tensor(network, layers[1].output, true);
    op_plan_stem(add_op(network, layers, network->values[0].tensor, *y));
    return STEM_LAYERS;
}

static void add_ops(struct network *network)
{
    const struct model *model = network->shop.model;
    size_t split = backend_exchange_split(model);
    size_t added = stem_suits(model) ? add_stem(network) : 0;
    while (added < model->layer_count && gpu_ok(network->shop.gpu)) {
        if (added == split)
            network->first_dense = network->op_count;
        added += add_layer(network, added);
    }
    struct tensor logits = network->values[model->layer_count].tensor;
    if (gpu_ok(network->shop.gpu))
        op_plan_head(add_op(network, &model->layers[model->layer_count - 1], logits, logits));
}

struct network *network_create(struct gpu *gpu, const struct backend_config *config,
                               const struct state *state)
{
    const struct model *model = config->model;
    struct network *network = ALLOC(struct network);
    network->shop =
        (struct workshop){gpu, blas_create(gpu), NULL, model, config->batch_max, *state};
    network->values[0].tensor = new_tensor(network, model->input, false);
    for (size_t i = 0; i < model->layer_count; i++) {
        network->values[i].readers_left = model_readers(model, i);
        network->has_frozen |= model->layers[i].frozen;
    }
    add_ops(network);
    return network;
}

void network_destroy(struct network *network)
{
    if (!network)
        return;
    dnn_destroy(network->shop.dnn);
    blas_destroy(network->shop.blas);
    free(network->ops);
    free(network);
}

/* No op writes the gradients of frozen weights, but the back end's caller may have. */
static void clear_gradients(const struct workshop *shop)
{
    CUDA(shop->gpu, cudaMemsetAsync(shop->state.buffers[BUFFER_GRADIENTS], 0,
                                    shop->model->buffer_floats * sizeof(float),
                                    shop->gpu->streams[LANE_MAIN]));
}

void network_forward(struct network *network, const struct feed *feed)
{
    const struct workshop *shop = &network->shop;
    if (feed->training && network->has_frozen)
        clear_gradients(shop);
    struct load_args load = {
        .elements = (uint32_t)network->values[0].tensor.count,
        .image_values = (uint32_t)shape_size(shop->model->input),
        .step = feed->batch.step,
        .images = feed->batch.images,
        .y = network->values[0].tensor.values,
    };
    CUDA(shop->gpu, launch_load(&load, shop->gpu->streams[LANE_MAIN]));
    for (size_t i = 0; i < network->op_count; i++)
        network->ops[i].forward(&network->ops[i], feed);
}

void network_backward(struct network *network, const struct feed *feed, int range)
{
    size_t first = range == EXCHANGE_DENSE ? network->first_dense : 0;
    size_t end = range == EXCHANGE_DENSE ? network->op_count : network->first_dense;
    for (size_t i = end; i-- > first;)
        if (network->ops[i].y.slopes)
            network->ops[i].backward(&network->ops[i], feed);
}
