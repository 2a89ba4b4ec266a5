/* Batch normalisation. Sums are in double, since one may cover millions of values. */
#include "trainer/backend/plain/plain_layers.h"

struct channel {
    size_t index, stride, end; /* its values are at index, index + stride... below end */
    double count, mean, variance, gamma;
    double inverse_deviation;
};

static bool uses_batch(const struct plain_job *job)
{
    return job->training && !job->layer->frozen;
}

/* Keras' variance divides by the count, for the moving one too. */
static void measure(const float *x, struct channel *channel)
{
    double sum = 0, squares = 0;
    for (size_t at = channel->index; at < channel->end; at += channel->stride)
        sum += x[at];
    channel->mean = sum / channel->count;
    for (size_t at = channel->index; at < channel->end; at += channel->stride)
        squares += (x[at] - channel->mean) * (x[at] - channel->mean);
    channel->variance = squares / channel->count;
}

static struct channel describe(const struct plain_job *job, size_t index)
{
    const struct layer *layer = job->layer;
    size_t pixels = job->batch->count * layer->input.height * layer->input.width;
    struct channel channel = {
        .index = index,
        .stride = layer->input.channels,
        .end = pixels * layer->input.channels,
        .count = (double)pixels,
        .mean = job->parameters[layer->mean.first + index],
        .variance = job->parameters[layer->variance.first + index],
        .gamma = layer->no_scale ? 1 : job->parameters[layer->kernel.first + index],
    };
    if (uses_batch(job))
        measure(job->x[0], &channel);
    channel.inverse_deviation = 1 / sqrt(channel.variance + layer->epsilon);
    return channel;
}

static double normalised(const struct plain_job *job, const struct channel *channel, size_t at)
{
    return (job->x[0][at] - channel->mean) * channel->inverse_deviation;
}

static void move_statistic(const struct plain_job *job, size_t at, double towards)
{
    double share = (double)job->batch->count / (double)job->batch->global_count;
    job->gradients[at] =
        (float)((1.0 - job->layer->momentum) * (job->parameters[at] - towards) * share);
}

void plain_norm_forward(const struct plain_job *job)
{
    const struct layer *layer = job->layer;
    for (size_t index = 0; index < layer->input.channels; index++) {
        struct channel channel = describe(job, index);
        double beta = layer->no_bias ? 0 : job->parameters[layer->bias.first + index];
        for (size_t at = index; at < channel.end; at += channel.stride)
            job->y[at] = (float)(normalised(job, &channel, at) * channel.gamma + beta);
        if (job->gradients) {
            move_statistic(job, layer->mean.first + index, channel.mean);
            move_statistic(job, layer->variance.first + index, channel.variance);
        }
    }
}

void plain_norm_backward(const struct plain_job *job)
{
    const struct layer *layer = job->layer;
    for (size_t index = 0; index < layer->input.channels; index++) {
        struct channel channel = describe(job, index);
        double dbeta = 0, dgamma = 0;
        for (size_t at = index; at < channel.end; at += channel.stride) {
            dbeta += job->dy[at];
            dgamma += job->dy[at] * normalised(job, &channel, at);
        }
        for (size_t at = index; at < channel.end; at += channel.stride) {
            double through_statistics =
                uses_batch(job) ? (dbeta + dgamma * normalised(job, &channel, at)) / channel.count
                                : 0;
            job->dx[0][at] += (float)((job->dy[at] - through_statistics) * channel.gamma *
                                      channel.inverse_deviation);
        }
        if (job->gradients && !layer->no_scale)
            job->gradients[layer->kernel.first + index] += (float)dgamma;
        if (job->gradients && !layer->no_bias)
            job->gradients[layer->bias.first + index] += (float)dbeta;
    }
}
