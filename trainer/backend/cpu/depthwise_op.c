/* A depthwise convolution with its bias and ReLU. With a multiplier, each channel of the input is
 * first repeated, so that the kernels always see one input for each output.
 * The scratch memory holds a frame, then a frame with the repeats, then the latter's gradient. */
#include <string.h>

#include "trainer/backend/cpu/window.h"

static size_t repeated_floats(const struct layer *layer)
{
    return window_frame_floats(layer) * layer->units;
}

static const float *repeated_input(const struct op *op, const struct task *task, size_t example)
{
    const struct layer *layer = op->layer;
    const float *frame = window_input(op, example, 0, task->scratch);
    if (layer->units == 1)
        return frame;
    float *repeated = task->scratch + window_frame_floats(layer);
    for (size_t at = 0, end = shape_size(window_frame(layer)); at < end; at++)
        for (size_t copy = 0; copy < layer->units; copy++)
            repeated[at * layer->units + copy] = frame[at];
    return repeated;
}

static void add_up_repeats(const struct layer *layer, float *dx)
{
    for (size_t at = 0, end = shape_size(window_frame(layer)); at < end; at++) {
        float sum = 0;
        for (size_t copy = 0; copy < layer->units; copy++)
            sum += dx[at * layer->units + copy];
        dx[at] = sum;
    }
}

static struct depthwise describe(const struct op *op, const struct task *task, size_t example)
{
    return (struct depthwise){
        .windows = window_describe(op, example, repeated_input(op, task, example)),
        .kernel = step_weights(task->step, op->layer->kernel),
        .bias = step_weights(task->step, op->layer->bias),
        .relu = op->relu,
    };
}

static void forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        struct depthwise job = describe(op, task, example);
        task->step->kernels->depthwise(&job);
    }
}

static void backward_example(const struct op *op, const struct task *task, size_t example)
{
    const struct kernels *kernels = task->step->kernels;
    const struct layer *layer = op->layer;
    struct depthwise job = describe(op, task, example);
    job.dw = op_partial(op, task, layer->kernel);
    float *db = op_partial(op, task, layer->bias);
    if (db)
        kernels->sum_rows(job.windows.pixels, layer->bias.count, job.windows.y, layer->bias.count,
                          db, db);
    if (!port_has_gradient(op->input)) {
        kernels->depthwise_backward(&job);
        return;
    }
    job.windows.dx = task->scratch + window_frame_floats(layer) + repeated_floats(layer);
    memset(job.windows.dx, 0, repeated_floats(layer) * sizeof(float));
    kernels->depthwise_backward(&job);
    if (layer->units > 1)
        add_up_repeats(layer, job.windows.dx);
    window_deliver(op, task, example, job.windows.dx);
}

static void backward(const struct op *op, const struct task *task)
{
    op_begin_partials(op, task);
    FOR_EXAMPLES (example, task)
        backward_example(op, task, example);
}

void depthwise_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    op->forward = forward;
    op->backward = backward;
    op->scratch_floats = window_frame_floats(op->layer) + 2 * repeated_floats(op->layer);
    op->flops = op_flops(op, layer_forward_flops(op->layer));
    op_sum_by_task(op);
    window_create_offsets(op);
}
