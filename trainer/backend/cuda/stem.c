#include "trainer/backend/cuda/stem.h"

#include "trainer/backend/cuda/kernels.h"

enum {
    TAPS_MAX = 27 /* 3 x 3 in colour, or 5 x 5 in grey */
};

static size_t weight_count(const struct layer *conv)
{
    return conv->bias.first + conv->bias.count;
}

bool stem_is_pooled_conv(const struct model *model, size_t layer)
{
    if (model->layers[layer].kind != LAYER_CONV || layer + 1 == model->layer_count)
        return false;
    const struct layer *next = &model->layers[layer + 1];
    return next->kind == LAYER_MAX_POOL && next->activation == ACTIVATION_LINEAR &&
           next->sources[0] == layer + 1 && model_readers(model, layer + 1) == 1;
}

bool stem_suits(const struct model *model)
{
    const struct layer *conv = &model->layers[0], *pool = &model->layers[1];
    if (!stem_is_pooled_conv(model, 0) || !layer_is_simple(conv) || !layer_is_simple(pool))
        return false;
    bool shares_are_smaller = pool->output.height * weight_count(conv) <= shape_size(conv->output);
    return pool->window_height == 2 && pool->window_width == 2 &&
           conv->kernel.count <= TAPS_MAX * conv->units && shares_are_smaller;
}

static struct stem_shape shape_of(const struct layer *conv, const struct layer *pool)
{
    return (struct stem_shape){
        .channels = (uint32_t)conv->input.channels,
        .row_values = (uint32_t)(conv->input.width * conv->input.channels),
        .image_values = (uint32_t)shape_size(conv->input),
        .window_height = (uint32_t)conv->window_height,
        .window_values = (uint32_t)(conv->window_width * conv->input.channels),
        .height = (uint32_t)pool->output.height,
        .width = (uint32_t)pool->output.width,
        .units = (uint32_t)conv->units,
        .bias_first = (uint32_t)conv->bias.first,
        .weights = (uint32_t)weight_count(conv),
        .relu = conv->activation == ACTIVATION_RELU,
    };
}

struct stem stem_plan(struct gpu *gpu, const struct model *model, size_t batch,
                      const struct stem_tensors *tensors)
{
    struct stem_shape shape = shape_of(&model->layers[0], &model->layers[1]);
    uint32_t rows = (uint32_t)batch * shape.height, outputs = rows * shape.width * shape.units;
    uint8_t *winners = gpu_alloc(gpu, outputs);
    float *shares = gpu_alloc(gpu, sizeof(float) * rows * shape.weights);
    return (struct stem){
        .forward = {outputs, shape, tensors->parameters, tensors->x, tensors->y, winners},
        .backward = {rows * shape.weights, shape, tensors->x, tensors->dy, winners, shares},
        .gradients = column_sum_plan(gpu, shares, rows, shape.weights, tensors->gradients),
    };
}

void stem_forward(struct gpu *gpu, const struct stem *stem)
{
    CUDA(gpu, launch_stem_forward(&stem->forward, gpu->streams[LANE_MAIN]));
}

void stem_backward(struct gpu *gpu, const struct stem *stem)
{
    CUDA(gpu, launch_stem_backward(&stem->backward, gpu->streams[LANE_MAIN]));
    column_sum_run(gpu, &stem->gradients, LANE_MAIN);
}
