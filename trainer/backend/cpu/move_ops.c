/* The layers that join values or move them about. */
#include <string.h>

#include "trainer/backend/cpu/window.h"

static void set_actions(struct op *op, action_fn *forward, action_fn *backward)
{
    op->forward = forward;
    op->finish = op->relu ? op_rectify : NULL;
    op->backward = backward;
}

static void add_forward(const struct op *op, const struct task *task)
{
    size_t size = shape_size(op->layer->output);
    FOR_EXAMPLES (example, task) {
        float *y = tensor_row(op->output, example);
        const float *sum = tensor_row(op->input->x, example);
        if (op->layer->source_count == 1)
            memcpy(y, sum, size * sizeof(float));
        for (size_t i = 1; i < op->layer->source_count; i++, sum = y)
            task->step->kernels->add(size, sum, tensor_row(op->input[i].x, example), y);
    }
}

/* A source that others read too takes this op's output as its fork, so it needs no copy. */
static void add_backward(const struct op *op, const struct task *task)
{
    struct range all = {0, shape_size(op->layer->output)};
    FOR_EXAMPLES (example, task)
        for (const struct port *port = op->input; port < op->input + op->layer->source_count;
             port++)
            if (port_has_gradient(port) && port->dx.values != op->output.values)
                port_deliver(port, task, example, all, tensor_row(op->output, example));
}

void add_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    set_actions(op, add_forward, add_backward);
}

/* In a concatenation, the sources take turns to give a run of this many values. */
static size_t run_length(const struct layer *layer, struct shape shape)
{
    size_t length = 1;
    for (size_t axis = layer->axis; axis < SHAPE_AXES; axis++)
        length *= shape_axis(shape, axis);
    return length;
}

static void concatenate(const struct op *op, const struct task *task, size_t example, bool backward)
{
    const struct model *model = task->step->host->backend.config.model;
    const struct layer *layer = op->layer;
    size_t turn = run_length(layer, layer->output), turns = shape_size(layer->output) / turn;
    float *y = tensor_row(op->output, example);
    for (size_t source = 0; source < layer->source_count; source++) {
        const struct port *port = &op->input[source];
        size_t run = run_length(layer, model_value_shape(model, layer->sources[source]));
        for (size_t i = 0; i < turns; i++) {
            if (!backward)
                memcpy(y + i * turn, tensor_row(port->x, example) + i * run, run * sizeof(float));
            else if (port_has_gradient(port))
                port_deliver(port, task, example, (struct range){i * run, run}, y + i * turn);
        }
        y += run;
    }
}

static void concatenate_forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        concatenate(op, task, example, false);
}

static void concatenate_backward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        concatenate(op, task, example, true);
}

void concatenate_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    set_actions(op, concatenate_forward, concatenate_backward);
}

static void pad_forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        window_pad(op->layer, tensor_row(op->input->x, example), 0,
                   tensor_row(op->output, example));
}

static void pad_backward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        window_deliver(op, task, example, tensor_row(op->output, example));
}

void pad_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    set_actions(op, pad_forward, pad_backward);
}

/* row_at has each output's place in the input. */
static void permute_forward(const struct op *op, const struct task *task)
{
    size_t size = shape_size(op->layer->output);
    FOR_EXAMPLES (example, task) {
        const float *x = tensor_row(op->input->x, example);
        float *y = tensor_row(op->output, example);
        for (size_t at = 0; at < size; at++)
            y[at] = x[op->row_at[at]];
    }
}

static void permute_backward(const struct op *op, const struct task *task)
{
    size_t size = shape_size(op->layer->output);
    FOR_EXAMPLES (example, task) {
        const float *dy = tensor_row(op->output, example);
        for (size_t at = 0; at < size; at++)
            task->scratch[op->row_at[at]] = dy[at];
        port_deliver(op->input, task, example, (struct range){0, size}, task->scratch);
    }
}

void permute_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    const struct layer *layer = op->layer;
    struct shape in = layer->input;
    const struct axis axes[] = {
        {in.height, in.width * in.channels}, {in.width, in.channels}, {in.channels, 1}};
    op->row_at = OFFSETS(axes[layer->axes[0]], axes[layer->axes[1]], axes[layer->axes[2]]);
    op->scratch_floats = shape_size(in);
    set_actions(op, permute_forward, permute_backward);
}
