#include "trainer/backend/cpu/network.h"

#include <stdlib.h>

#include "common/base/minmax.h"
#include "trainer/backend/cpu/winograd.h"

enum {
    /* Enough tasks that a slice's data fits the cache, and that a late thread's can be taken. */
    TASKS_MIN = 8,
    TASKS_PER_THREAD = 2,
    /* Past this, a partial gradient for each task costs more than a barrier. */
    SLICED_WEIGHTS_MIN = 8192,
    /* Convolutions this large take turns with one block of partial gradients. A deep network would
     * otherwise need room for all of its weights in every task. */
    SHARED_PARTIALS_MIN = 1 << 16,
    /* The weights that put a convolution beyond the L1 cache, and beyond L2 once transformed. */
    LARGE_KERNEL_MIN = 1 << 14,
    HUGE_KERNEL_MIN = 1 << 17,
    /* A task must have this many pixels to make up for reading such a transformed kernel. */
    HUGE_KERNEL_PIXELS_MIN = 256,
    POOLED_WINOGRAD_CHANNELS_MIN = 32,
    LINE_FLOATS = MODEL_TENSOR_ALIGNMENT,
};

/* Where one of the model's values lies. */
struct value_slot {
    struct tensor tensor;
    size_t owner;        /* the value that it is a view of, or else itself */
    size_t readers;      /* of an owner: the ports that read it or its views */
    struct op *producer; /* of an owner; NULL for the images */
};

struct builder {
    struct network *network;
    size_t batch_max;
    struct value_slot *slots;
};

static float *add_block(struct network *network, size_t floats)
{
    network->blocks = alloc_grow(network->blocks, &network->block_capacity,
                                 network->block_count + 1, sizeof(float *));
    return network->blocks[network->block_count++] = host_alloc(floats);
}

/* Rows an odd number of cache lines apart do not compete for the cache's sets. */
static struct tensor add_tensor(const struct builder *builder, struct shape shape)
{
    size_t stride = (whole_lines(shape_size(shape)) / LINE_FLOATS | 1) * LINE_FLOATS;
    return (struct tensor){add_block(builder->network, builder->batch_max * stride), stride};
}

/* The first four kinds are ops only for the sake of their activation. */
static prepare_fn *const preparers[] = {
    [LAYER_FLATTEN] = activation_prepare,
    [LAYER_RESHAPE] = activation_prepare,
    [LAYER_INPUT] = activation_prepare,
    [LAYER_ACTIVATION] = activation_prepare,
    [LAYER_CONV] = conv_prepare,
    [LAYER_DENSE] = dense_prepare,
    [LAYER_DEPTHWISE] = depthwise_prepare,
    [LAYER_MAX_POOL] = pool_prepare,
    [LAYER_AVERAGE_POOL] = pool_prepare,
    [LAYER_BATCH_NORM] = norm_prepare,
    [LAYER_DROPOUT] = dropout_prepare,
    [LAYER_RESCALE] = rescale_prepare,
    [LAYER_ADD] = add_prepare,
    [LAYER_CONCATENATE] = concatenate_prepare,
    [LAYER_PAD] = pad_prepare,
    [LAYER_PERMUTE] = permute_prepare,
};

static bool is_view(const struct model *model, size_t index)
{
    return preparers[model->layers[index].kind] == activation_prepare &&
           model_own_activation(model, index) == ACTIVATION_LINEAR;
}

static void count_readers(const struct model *model, struct value_slot *slots)
{
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        bool view = is_view(model, i);
        slots[i + 1].owner = view ? slots[layer->sources[0]].owner : i + 1;
        for (size_t source = 0; !view && source < layer->source_count; source++)
            slots[slots[layer->sources[source]].owner].readers++;
    }
}

/* The layer after that one, if it is its only reader. */
static const struct layer *sole_successor(const struct model *model, size_t index)
{
    bool follows = index + 1 < model->layer_count &&
                   model->layers[index + 1].sources[0] == index + 1 &&
                   model_readers(model, index + 1) == 1;
    return follows ? &model->layers[index + 1] : NULL;
}

/* Fused with pooling, the direct way is cheap too. It wins where most of each tile would be waste,
 * or where there are too few channels to repay the transforms. */
static bool winograd_beats_fusion(const struct layer *conv, const struct layer *pool)
{
    size_t tiled =
        round_up(conv->input.height, WINOGRAD_TILE) * round_up(conv->input.width, WINOGRAD_TILE);
    return winograd_suits(conv) && conv->input.channels >= POOLED_WINOGRAD_CHANNELS_MIN &&
           2 * pool->output.height * pool->output.width * POOL_QUAD >= tiled;
}

static bool fuses_with_pooling(const struct model *model, size_t index)
{
    const struct layer *layer = &model->layers[index], *pool = sole_successor(model, index);
    if (!pool || !pool_is_tiled(pool) || pool->window_height != 2 || pool->window_width != 2)
        return false;
    if (layer->kind == LAYER_CONV)
        return conv_can_pool(layer) && !winograd_beats_fusion(layer, pool);
    return layer->kind == LAYER_BATCH_NORM;
}

static bool fuses_with_activation(const struct model *model, size_t index)
{
    const struct layer *layer = &model->layers[index], *next = sole_successor(model, index);
    return layer->kind == LAYER_BATCH_NORM && layer->activation == ACTIVATION_LINEAR && next &&
           next->kind == LAYER_ACTIVATION && !is_view(model, index + 1) &&
           next->activation != ACTIVATION_SOFTMAX;
}

static prepare_fn *preparer(const struct op *op, size_t batch_max)
{
    const struct layer *layer = op->layer;
    if (layer->kind != LAYER_CONV || op->pooled)
        return preparers[layer->kind];
    size_t pixels = batch_max * layer->output.height * layer->output.width / op->tasks;
    if (winograd_suits(layer) &&
        (layer->kernel.count < HUGE_KERNEL_MIN || pixels >= HUGE_KERNEL_PIXELS_MIN))
        return winograd_op_prepare;
    return layer->kernel.count >= LARGE_KERNEL_MIN ? large_conv_prepare : conv_prepare;
}

static struct tensor source_tensor(const struct builder *builder, const struct layer *layer,
                                   size_t source)
{
    struct tensor tensor = builder->slots[layer->sources[source]].tensor;
    tensor.values += layer->first_value;
    return tensor;
}

static struct port connect(const struct builder *builder, const struct op *op, size_t source)
{
    const struct model *model = builder->network->model;
    size_t value = op->layer->sources[source];
    struct port port = {.x = source_tensor(builder, op->layer, source)};
    if (!model_value_has_gradient(model, value))
        return port;
    const struct value_slot *owner = &builder->slots[builder->slots[value].owner];
    struct op *producer = owner->producer;
    if (owner->readers == 1)
        return (struct port){port.x, port.x, producer->relu};
    port.dx = op->layer->kind == LAYER_ADD ? op->output
                                           : add_tensor(builder, model_value_shape(model, value));
    producer->forks[producer->fork_count++] = port.dx;
    return port;
}

/* Returns the last layer that the op covers. */
static size_t add_op(const struct builder *builder, size_t index)
{
    struct network *network = builder->network;
    const struct model *model = network->model;
    struct op *op = &network->ops[network->op_count++];
    op->layer = &model->layers[index];
    op->tasks = network->tasks;
    op->pooled = fuses_with_pooling(model, index);
    size_t activated = index + fuses_with_activation(model, index), last = activated + op->pooled;
    op->activation = model_own_activation(model, activated);
    op->alpha = model->layers[activated].alpha;
    op->relu =
        op->activation == ACTIVATION_RELU || model_own_activation(model, last) == ACTIVATION_RELU;
    op->output = add_tensor(builder, op_output_shape(op));
    op->input = ALLOC_ARRAY(struct port, op->layer->source_count);
    for (size_t source = 0; source < op->layer->source_count; source++)
        op->input[source] = connect(builder, op, source);

    struct value_slot *slot = &builder->slots[last + 1];
    slot->tensor = op->output;
    slot->producer = op;
    op->forks = slot->readers > 1 ? ALLOC_ARRAY(struct tensor, slot->readers) : NULL;
    return last;
}

static void list_ops(struct network *network, size_t batch_max)
{
    const struct model *model = network->model;
    struct value_slot *slots = ALLOC_ARRAY(struct value_slot, model->layer_count + 1);
    struct builder builder = {network, batch_max, slots};
    count_readers(model, slots);
    network->images = slots[0].tensor = add_tensor(&builder, model->input);
    for (size_t i = 0; i < model->layer_count; i++) {
        if (is_view(model, i))
            slots[i + 1].tensor = source_tensor(&builder, &model->layers[i], 0);
        else
            i = add_op(&builder, i);
    }
    network->logits = slots[model->layer_count].tensor;
    free(slots);
}

/* A convolution that needs no input gradient takes the same slices as the dense layer after it.
 * Its outputs and their gradients, a small network's largest arrays, then stay on one core. */
static void choose_slices(struct op *dense, struct op *before, size_t batch_max)
{
    size_t inputs = dense->layer->input.channels;
    bool together = before && preparer(before, batch_max) == conv_prepare &&
                    conv_can_slice(before) && before->output.values == dense->input->x.values &&
                    !before->forks && inputs / before->layer->units >= dense->tasks;
    dense->granule = together ? before->layer->units : LINE_FLOATS;
    dense->slices = min_u64(dense->tasks, round_up(inputs, dense->granule) / dense->granule);
    if (together)
        before->slices = dense->slices;
}

static void introduce_norms(struct network *network)
{
    struct op *weighted = NULL;
    for (struct op *op = network->ops; op < network->ops + network->op_count; op++) {
        bool is_norm = op->layer->kind == LAYER_BATCH_NORM;
        if (!is_norm && op->layer->kernel.count == 0)
            continue;
        if (weighted && is_norm)
            weighted->norm_after = op;
        if (weighted && weighted->layer->kind == LAYER_BATCH_NORM)
            op->norm_before = weighted;
        weighted = op;
    }
}

static void place_partials(struct network *network, size_t batch_max)
{
    struct op *ops = network->ops, *end = ops + network->op_count;
    size_t groups = min_u64(network->tasks, batch_max), shared_floats = 0;
    for (struct op *op = ops; op < end; op++) {
        if (op->layer->frozen || op->summed.count == 0)
            continue;
        op->shares_partials = !op->slices && op->summed.count >= SHARED_PARTIALS_MIN;
        if (op->shares_partials)
            shared_floats = max_u64(shared_floats, groups * op->summed.count);
        else
            op->partials = add_block(network, max_u64(op->slices, groups) * op->summed.count);
    }
    float *shared = add_block(network, shared_floats);
    for (struct op *op = ops; op < end; op++)
        if (op->shares_partials)
            op->partials = shared;
}

void network_init(struct network *network, const struct backend_config *config)
{
    *network = (struct network){
        .model = config->model,
        .ops = ALLOC_ARRAY(struct op, config->model->layer_count),
        .tasks = round_up(max_u64(TASKS_MIN, TASKS_PER_THREAD * config->threads), config->threads),
    };
    list_ops(network, config->batch_max);
    struct op *ops = network->ops, *end = ops + network->op_count;
    for (struct op *op = ops; op < end; op++)
        if (op->layer->kind == LAYER_DENSE && op->layer->kernel.count >= SLICED_WEIGHTS_MIN)
            choose_slices(op, op > ops ? op - 1 : NULL, config->batch_max);
    for (struct op *op = ops; op < end; op++)
        preparer(op, config->batch_max)(op, config->batch_max);
    introduce_norms(network);
    place_partials(network, config->batch_max);
}

void network_free(struct network *network)
{
    for (size_t i = 0; i < network->op_count; i++)
        op_free(&network->ops[i]);
    free(network->ops);
    for (size_t i = 0; i < network->block_count; i++)
        free(network->blocks[i]);
    free(network->blocks);
}
