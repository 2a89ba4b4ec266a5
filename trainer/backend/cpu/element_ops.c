/* The layers that keep the shape and have no weights. */
#include <string.h>

#include "trainer/backend/cpu/op.h"

static size_t count_values(const struct op *op)
{
    return shape_size(op->layer->output);
}

/* Where a backward pass leaves an example's gradient, before it calls `deliver`. */
static float *gradient_place(const struct op *op, size_t example)
{
    return tensor_row(op->input->gate ? op->output : op->input->dx, example);
}

static void deliver(const struct op *op, const struct task *task, size_t example)
{
    if (op->input->gate)
        port_deliver(op->input, task, example, (struct range){0, count_values(op)},
                     tensor_row(op->output, example));
}

static void activation_forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        task->step->kernels->activate(op->activation, op->alpha, count_values(op),
                                      tensor_row(op->input->x, example),
                                      tensor_row(op->output, example));
}

static void activation_backward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        task->step->kernels->activate_backward(
            op->activation, op->alpha, count_values(op), tensor_row(op->input->x, example),
            tensor_row(op->output, example), gradient_place(op, example));
        deliver(op, task, example);
    }
}

static void softmax_pixel(const struct op *op, const struct task *task, const float *x, float *y)
{
    const struct kernels *kernels = task->step->kernels;
    size_t channels = op->layer->output.channels;
    kernels->scale(channels, x, 1, -x[loss_first_largest(x, (uint32_t)channels)], y);
    kernels->activate(ACTIVATION_EXPONENTIAL, 0, channels, y, y);
    float sum = 0;
    for (size_t i = 0; i < channels; i++)
        sum += y[i];
    kernels->scale(channels, y, 1 / sum, 0, y);
}

static void softmax_forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        for (size_t at = 0; at < count_values(op); at += op->layer->output.channels)
            softmax_pixel(op, task, tensor_row(op->input->x, example) + at,
                          tensor_row(op->output, example) + at);
}

static void softmax_pixel_backward(size_t channels, const float *y, const float *dy, float *dx)
{
    float shared = 0;
    for (size_t i = 0; i < channels; i++)
        shared += dy[i] * y[i];
    for (size_t i = 0; i < channels; i++)
        dx[i] = (dy[i] - shared) * y[i];
}

static void softmax_backward(const struct op *op, const struct task *task)
{
    size_t channels = op->layer->output.channels;
    FOR_EXAMPLES (example, task) {
        for (size_t at = 0; at < count_values(op); at += channels) {
            softmax_pixel(op, task, tensor_row(op->input->x, example) + at, task->scratch);
            softmax_pixel_backward(channels, task->scratch, tensor_row(op->output, example) + at,
                                   gradient_place(op, example) + at);
        }
        deliver(op, task, example);
    }
}

void activation_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    bool softmax = op->activation == ACTIVATION_SOFTMAX;
    op->forward = softmax ? softmax_forward : activation_forward;
    op->backward = softmax ? softmax_backward : activation_backward;
    op->scratch_floats = softmax ? op->layer->output.channels : 0;
}

/* The mask is drawn again for the backward pass, which is quicker than keeping it. */
static void drop(const struct op *op, const struct task *task, size_t example, struct tensor from,
                 float *to)
{
    const struct cpu_step *step = task->step;
    uint32_t index = (uint32_t)(op->layer - step->host->backend.config.model->layers);
    step->kernels->dropout(dropout_stream(step->batch->keys[example], index), op->layer->rate,
                           count_values(op), tensor_row(from, example), to);
}

static void dropout_forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        if (task->step->training)
            drop(op, task, example, op->input->x, tensor_row(op->output, example));
        else
            memcpy(tensor_row(op->output, example), tensor_row(op->input->x, example),
                   count_values(op) * sizeof(float));
    }
}

static void dropout_backward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        drop(op, task, example, op->output, gradient_place(op, example));
        deliver(op, task, example);
    }
}

void dropout_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    op->forward = dropout_forward;
    op->finish = op->relu ? op_rectify : NULL;
    op->backward = dropout_backward;
}

static void rescale_forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        task->step->kernels->scale(count_values(op), tensor_row(op->input->x, example),
                                   op->layer->scale, op->layer->offset,
                                   tensor_row(op->output, example));
}

static void rescale_backward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        task->step->kernels->scale(count_values(op), tensor_row(op->output, example),
                                   op->layer->scale, 0, gradient_place(op, example));
        deliver(op, task, example);
    }
}

void rescale_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    op->forward = rescale_forward;
    op->finish = op->relu ? op_rectify : NULL;
    op->backward = rescale_backward;
}
