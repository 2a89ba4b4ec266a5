#include "trainer/backend/cuda/capacity.h"

#include "common/base/minmax.h"

/* What is left is for the libraries' workspaces, which cannot be foreseen. */
#define ADVISED_SHARE 0.6

static double fixed_bytes(const struct backend_config *config)
{
    size_t buffers = BUFFER_SLOT_0 + optimizer_slots(config->optimizer.kind);
    return (double)(buffers * config->model->buffer_floats * sizeof(float));
}

/* A convolution whose padding is uneven may read a padded copy of its input. */
static size_t padded_copy_values(const struct layer *layer)
{
    struct padding padding = layer->padding;
    bool is_even = padding.top == padding.bottom && padding.top < layer->window_height &&
                   padding.left == padding.right && padding.left < layer->window_width;
    return layer->kind != LAYER_CONV || is_even ? 0
                                                : shape_size(shape_padded(layer->input, padding));
}

/* Its output and the gradient, if there is one. A max pool also keeps a tensor for going back. */
static size_t layer_values(const struct layer *layer)
{
    if (layer->kind == LAYER_FLATTEN || layer->kind == LAYER_RESHAPE)
        return 0;
    size_t outputs = shape_size(layer->output);
    return (layer->has_gradient ? 2 : 1) * (outputs + padded_copy_values(layer)) +
           (layer->kind == LAYER_MAX_POOL ? outputs : 0);
}

/* The input and the predictions each have two upload slots besides. */
static double example_bytes(const struct model *model)
{
    size_t values = 3 * (shape_size(model->input) + model_classes(model));
    for (size_t i = 0; i < model->layer_count; i++)
        values += layer_values(&model->layers[i]);
    return (double)(values * sizeof(float));
}

/* cuDNN, cuBLAS and our kernels count a tensor's values in 32 bits. */
static size_t indexable_batch(const struct model *model)
{
    size_t widest = shape_size(model->input);
    for (size_t i = 0; i < model->layer_count; i++)
        widest = max_u64(widest, max_u64(shape_size(model->layers[i].output),
                                         padded_copy_values(&model->layers[i])));
    ASSERT(widest > 0);
    return INT32_MAX / widest;
}

enum status capacity_check(const struct backend_config *config, size_t free_bytes,
                           struct error *err)
{
    double needed = fixed_bytes(config) + example_bytes(config->model) * (double)config->batch_max;
    if (needed > (double)free_bytes)
        return error_set(err, STATUS_LIMIT, "out of GPU memory: about %.1f GB is needed",
                         needed * 1e-9);
    if (config->batch_max > indexable_batch(config->model))
        return error_set(err, STATUS_LIMIT, "a layer may have %d values in a batch on a GPU",
                         INT32_MAX);
    return STATUS_OK;
}

void capacity_advise(const struct backend_config *config, size_t free_bytes, struct error *err)
{
    double room = ADVISED_SHARE * ((double)free_bytes - fixed_bytes(config));
    size_t most = room > 0 ? (size_t)(room / example_bytes(config->model)) : 0;
    most = min_u64(most, min_u64(indexable_batch(config->model), config->batch_max / 2));
    error_append(err, " (a batch of %zu, with %.1f GB free); ", config->batch_max,
                 (double)free_bytes * 1e-9);
    if (most > 0)
        error_append(err, "try --batch_size %llu", 1ULL << (63 - __builtin_clzll(most)));
    else
        error_append(err, "no batch size would fit: use a smaller model, or free the GPU");
}
