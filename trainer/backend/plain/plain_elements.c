/* The layers that keep the shape, and have no weights. */
#include "trainer/backend/plain/plain_layers.h"
#include "trainer/model/dropout.h"

static size_t value_count(const struct plain_job *job)
{
    return job->batch->count * shape_size(job->layer->output);
}

void plain_add_forward(const struct plain_job *job)
{
    for (size_t at = 0; at < value_count(job); at++) {
        job->y[at] = job->x[0][at];
        for (size_t source = 1; source < job->layer->source_count; source++)
            job->y[at] += job->x[source][at];
    }
}

void plain_add_backward(const struct plain_job *job)
{
    for (size_t source = 0; source < job->layer->source_count; source++)
        for (size_t at = 0; at < value_count(job); at++)
            job->dx[source][at] += job->dy[at];
}

static float factor(const struct plain_job *job, size_t at)
{
    const struct layer *layer = job->layer;
    if (layer->kind == LAYER_RESCALE)
        return layer->scale;
    if (!job->training)
        return 1;
    size_t size = shape_size(layer->output);
    struct dropout_stream stream =
        dropout_stream(job->batch->keys[at / size], (uint32_t)(layer - job->model->layers));
    bool kept = dropout_keeps(stream, dropout_threshold(layer->rate), (uint32_t)(at % size));
    return kept ? 1 / (1 - layer->rate) : 0;
}

void plain_scale_forward(const struct plain_job *job)
{
    for (size_t at = 0; at < value_count(job); at++)
        job->y[at] = job->x[0][at] * factor(job, at) + job->layer->offset;
}

void plain_scale_backward(const struct plain_job *job)
{
    for (size_t at = 0; at < value_count(job); at++)
        job->dx[0][at] += job->dy[at] * factor(job, at);
}

static enum activation own_activation(const struct plain_job *job)
{
    return model_own_activation(job->model, (size_t)(job->layer - job->model->layers));
}

void plain_activation_forward(const struct plain_job *job)
{
    enum activation activation = own_activation(job);
    struct head softmax = {.activation = activation, .outputs = job->layer->output.channels};
    if (activation == ACTIVATION_SOFTMAX)
        for (size_t at = 0; at < value_count(job); at += softmax.outputs)
            head_predict(softmax, job->x[0] + at, job->y + at);
    else
        for (size_t at = 0; at < value_count(job); at++)
            job->y[at] = activation_value(activation, job->layer->alpha, job->x[0][at]);
}

static void softmax_backward(size_t count, const float *y, const float *dy, float *dx)
{
    float shared = 0;
    for (size_t i = 0; i < count; i++)
        shared += dy[i] * y[i];
    for (size_t i = 0; i < count; i++)
        dx[i] += (dy[i] - shared) * y[i];
}

void plain_activation_backward(const struct plain_job *job)
{
    enum activation activation = own_activation(job);
    size_t channels = job->layer->output.channels;
    if (activation == ACTIVATION_SOFTMAX)
        for (size_t at = 0; at < value_count(job); at += channels)
            softmax_backward(channels, job->y + at, job->dy + at, job->dx[0] + at);
    else
        for (size_t at = 0; at < value_count(job); at++)
            job->dx[0][at] += job->dy[at] * activation_slope(activation, job->layer->alpha,
                                                             job->x[0][at], job->y[at]);
}
