#include "trainer/backend/plain/plain.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "trainer/backend/host.h"
#include "trainer/backend/plain/plain_layers.h"

/* It takes the whole batch through one layer at a time. slopes[i] is the loss's gradient with
 * respect to values[i]. */
struct plain {
    struct host host;
    float *values[MODEL_LAYERS_MAX + 1];
    float *slopes[MODEL_LAYERS_MAX + 1];
};

static const struct {
    plain_step *forward, *backward;
} kinds[] = {
    [LAYER_CONV] = {plain_conv_forward, plain_conv_backward},
    [LAYER_DENSE] = {plain_conv_forward, plain_conv_backward},
    [LAYER_DEPTHWISE] = {plain_conv_forward, plain_conv_backward},
    [LAYER_MAX_POOL] = {plain_pool_forward, plain_pool_backward},
    [LAYER_AVERAGE_POOL] = {plain_pool_forward, plain_pool_backward},
    [LAYER_FLATTEN] = {plain_move_forward, plain_move_backward},
    [LAYER_RESHAPE] = {plain_move_forward, plain_move_backward},
    [LAYER_PAD] = {plain_move_forward, plain_move_backward},
    [LAYER_PERMUTE] = {plain_move_forward, plain_move_backward},
    [LAYER_CONCATENATE] = {plain_move_forward, plain_move_backward},
    [LAYER_INPUT] = {plain_move_forward, plain_move_backward},
    [LAYER_ADD] = {plain_add_forward, plain_add_backward},
    [LAYER_DROPOUT] = {plain_scale_forward, plain_scale_backward},
    [LAYER_RESCALE] = {plain_scale_forward, plain_scale_backward},
    [LAYER_BATCH_NORM] = {plain_norm_forward, plain_norm_backward},
    [LAYER_ACTIVATION] = {plain_activation_forward, plain_activation_backward},
};

static void load_images(struct plain *plain, const struct batch *batch)
{
    size_t count = batch->count * shape_size(plain->host.backend.config.model->input);
    const uint8_t *bytes = batch->images;
    const float *floats = batch->images;
    for (size_t at = 0; at < count; at++)
        plain->values[0][at] =
            batch->image_type == DTYPE_UINT8 ? (float)bytes[at] / batch->divisor : floats[at];
}

static struct plain_job job_of(struct plain *plain, enum pass pass, const struct batch *batch,
                               size_t index)
{
    const struct model *model = plain->host.backend.config.model;
    const struct layer *layer = &model->layers[index];
    bool training = pass != PASS_EVALUATE;
    struct plain_job job = {
        .model = model,
        .layer = layer,
        .batch = batch,
        .training = training,
        .parameters = plain->host.buffers[BUFFER_PARAMETERS],
        .gradients = training && !layer->frozen ? plain->host.buffers[BUFFER_GRADIENTS] : NULL,
        .y = plain->values[index + 1],
        .dy = plain->slopes[index + 1],
    };
    for (size_t i = 0; i < layer->source_count; i++) {
        job.x[i] = plain->values[layer->sources[i]];
        job.dx[i] = plain->slopes[layer->sources[i]];
    }
    return job;
}

/* How many of the layer's outputs pass through a ReLU after it. */
static size_t rectified(const struct plain_job *job, size_t index)
{
    bool has_relu = job->layer->kind != LAYER_ACTIVATION &&
                    model_own_activation(job->model, index) == ACTIVATION_RELU;
    return has_relu ? job->batch->count * shape_size(job->layer->output) : 0;
}

static void forward(struct plain *plain, enum pass pass, const struct batch *batch, size_t index)
{
    struct plain_job job = job_of(plain, pass, batch, index);
    kinds[job.layer->kind].forward(&job);
    for (size_t at = 0, count = rectified(&job, index); at < count; at++)
        job.y[at] = activation_value(ACTIVATION_RELU, 0, job.y[at]);
}

static void backward(struct plain *plain, const struct batch *batch, size_t index)
{
    struct plain_job job = job_of(plain, PASS_GRADIENTS, batch, index);
    for (size_t at = 0, count = rectified(&job, index); at < count; at++)
        plain->slopes[index + 1][at] = job.y[at] > 0 ? job.dy[at] : 0;
    kinds[job.layer->kind].backward(&job);
}

static void run_head(struct plain *plain, enum pass pass, const struct batch *batch, size_t example)
{
    struct host *host = &plain->host;
    const struct model *model = host->backend.config.model;
    struct head head = model_head(model);
    size_t at = example * head.outputs;
    const float *logits = plain->values[model->layer_count] + at;
    host_judge(host, head, batch, example, logits, &host->metrics);
    if (pass != PASS_EVALUATE)
        host_loss_slopes(host, head, batch, example, logits,
                         plain->slopes[model->layer_count] + at);
}

static void run_layers(struct plain *plain, enum pass pass, const struct batch *batch)
{
    const struct model *model = plain->host.backend.config.model;
    load_images(plain, batch);
    for (size_t i = 0; i < model->layer_count; i++)
        forward(plain, pass, batch, i);
    for (size_t example = 0; example < batch->count; example++)
        run_head(plain, pass, batch, example);
    if (pass == PASS_EVALUATE)
        return;
    for (size_t i = 0; i < model->layer_count; i++)
        memset(plain->slopes[i], 0,
               batch->count * shape_size(model_value_shape(model, i)) * sizeof(float));
    for (size_t i = model->layer_count; i-- > 0;)
        if (model->layers[i].has_gradient)
            backward(plain, batch, i);
}

static enum status plain_update(struct backend *backend, float rate, struct error *err)
{
    (void)err;
    struct host *host = (struct host *)backend;
    struct range all = {0, backend->config.model->trained_floats};
    struct update update = host_update(host, all, host->buffers[BUFFER_GRADIENTS], rate);
    optimizer_apply(&update);
    host_update_statistics(host);
    return STATUS_OK;
}

static enum status plain_run(struct backend *backend, enum pass pass, const struct batch *batch,
                             float rate, struct error *err)
{
    struct plain *plain = (struct plain *)backend;
    if (pass != PASS_EVALUATE)
        memset(plain->host.buffers[BUFFER_GRADIENTS], 0,
               backend->config.model->buffer_floats * sizeof(float));
    if (batch->count > 0)
        run_layers(plain, pass, batch);
    if (pass != PASS_TRAIN)
        return STATUS_OK;
    for (int which = 0; which < EXCHANGE_RANGES; which++)
        if (host_start_exchange(&plain->host, which, err) != STATUS_OK)
            return error_status(err);
    if (host_finish_exchange(&plain->host, err) != STATUS_OK)
        return error_status(err);
    return plain_update(backend, rate, err);
}

static void plain_destroy(struct backend *backend)
{
    struct plain *plain = (struct plain *)backend;
    for (size_t i = 0; i < COUNT_OF(plain->values); i++) {
        free(plain->values[i]);
        free(plain->slopes[i]);
    }
    host_free(&plain->host);
    free(plain);
}

enum status plain_backend_create(const struct backend_config *config, struct backend **out,
                                 struct error *err)
{
    static const struct backend_ops ops = {
        .destroy = plain_destroy, .run = plain_run, .update = plain_update, HOST_COPY_OPS};
    if (host_check_memory(config, err) != STATUS_OK)
        return error_status(err);

    const struct model *model = config->model;
    struct plain *plain = ALLOC(struct plain);
    host_init(&plain->host, &ops, config);
    for (size_t i = 0; i <= model->layer_count; i++) {
        size_t size = config->batch_max * shape_size(model_value_shape(model, i));
        plain->values[i] = ALLOC_ARRAY(float, size);
        plain->slopes[i] = ALLOC_ARRAY(float, size);
    }
    *out = &plain->host.backend;
    snprintf((*out)->description, sizeof(*out)->description, "the CPU (plain C, 1 thread)");
    return STATUS_OK;
}
