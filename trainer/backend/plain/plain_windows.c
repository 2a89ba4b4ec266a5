/* The layers that slide a window over an image. */
#include "trainer/backend/plain/plain_layers.h"

#define IN_PADDING SIZE_MAX

static size_t output_pixels(const struct plain_job *job)
{
    return job->batch->count * job->layer->output.height * job->layer->output.width;
}

static size_t window_taps(const struct layer *layer)
{
    return layer->window_height * layer->window_width;
}

/* Where in x the channels lie that one of the batch's output pixels has at `tap` of its window. */
static size_t window_source(const struct layer *layer, size_t pixel, size_t tap)
{
    struct shape in = layer->input, out = layer->output;
    size_t example = pixel / out.width / out.height;
    /* Above and to the left of the image, these wrap round to more than its size. */
    size_t row = pixel / out.width % out.height * layer->stride_height + tap / layer->window_width -
                 layer->padding.top;
    size_t column =
        pixel % out.width * layer->stride_width + tap % layer->window_width - layer->padding.left;
    if (row >= in.height || column >= in.width)
        return IN_PADDING;
    return ((example * in.height + row) * in.width + column) * in.channels;
}

/* The first of the `units` outputs that an input channel adds to. */
static size_t first_output(const struct layer *layer, size_t pixel, size_t channel)
{
    return pixel * layer->output.channels +
           (layer->kind == LAYER_DEPTHWISE ? channel * layer->units : 0);
}

void plain_conv_forward(const struct plain_job *job)
{
    const struct layer *layer = job->layer;
    size_t channels = layer->input.channels, units = layer->units, outputs = layer->output.channels;
    for (size_t pixel = 0; pixel < output_pixels(job); pixel++) {
        for (size_t i = 0; i < outputs; i++)
            job->y[pixel * outputs + i] =
                layer->no_bias ? 0 : job->parameters[layer->bias.first + i];
        for (size_t tap = 0; tap < window_taps(layer); tap++) {
            size_t source = window_source(layer, pixel, tap);
            for (size_t channel = 0; source != IN_PADDING && channel < channels; channel++) {
                size_t weights = layer->kernel.first + (tap * channels + channel) * units;
                float x = job->x[0][source + channel];
                float *sums = job->y + first_output(layer, pixel, channel);
                for (size_t unit = 0; unit < units; unit++)
                    sums[unit] += x * job->parameters[weights + unit];
            }
        }
    }
}

static void conv_backward_tap(const struct plain_job *job, size_t pixel, size_t tap)
{
    const struct layer *layer = job->layer;
    size_t source = window_source(layer, pixel, tap), channels = layer->input.channels;
    for (size_t channel = 0; source != IN_PADDING && channel < channels; channel++) {
        size_t weights = layer->kernel.first + (tap * channels + channel) * layer->units;
        const float *slopes = job->dy + first_output(layer, pixel, channel);
        float x = job->x[0][source + channel], dx = job->dx[0][source + channel];
        for (size_t unit = 0; unit < layer->units; unit++) {
            if (job->gradients)
                job->gradients[weights + unit] += x * slopes[unit];
            dx += job->parameters[weights + unit] * slopes[unit];
        }
        job->dx[0][source + channel] = dx;
    }
}

void plain_conv_backward(const struct plain_job *job)
{
    const struct layer *layer = job->layer;
    for (size_t pixel = 0; pixel < output_pixels(job); pixel++) {
        for (size_t i = 0; job->gradients && i < layer->bias.count; i++)
            job->gradients[layer->bias.first + i] += job->dy[pixel * layer->bias.count + i];
        for (size_t tap = 0; tap < window_taps(layer); tap++)
            conv_backward_tap(job, pixel, tap);
    }
}

struct window {
    size_t largest; /* where in x */
    float sum, count;
};

/* The window of the output value `at`. */
static struct window window_at(const struct plain_job *job, size_t at)
{
    const float *x = job->x[0];
    size_t channels = job->layer->input.channels;
    struct window window = {0};
    for (size_t tap = 0; tap < window_taps(job->layer); tap++) {
        size_t source = window_source(job->layer, at / channels, tap);
        if (source == IN_PADDING)
            continue;
        source += at % channels;
        if (window.count == 0 || x[source] > x[window.largest])
            window.largest = source;
        window.sum += x[source];
        window.count++;
    }
    return window;
}

void plain_pool_forward(const struct plain_job *job)
{
    for (size_t at = 0; at < output_pixels(job) * job->layer->output.channels; at++) {
        struct window window = window_at(job, at);
        job->y[at] = job->layer->kind == LAYER_MAX_POOL ? job->x[0][window.largest]
                                                        : window.sum / window.count;
    }
}

void plain_pool_backward(const struct plain_job *job)
{
    size_t channels = job->layer->input.channels;
    for (size_t at = 0; at < output_pixels(job) * channels; at++) {
        struct window window = window_at(job, at);
        if (job->layer->kind == LAYER_MAX_POOL) {
            job->dx[0][window.largest] += job->dy[at];
            continue;
        }
        for (size_t tap = 0; tap < window_taps(job->layer); tap++) {
            size_t source = window_source(job->layer, at / channels, tap);
            if (source != IN_PADDING)
                job->dx[0][source + at % channels] += job->dy[at] / window.count;
        }
    }
}
