/* A convolution that winograd.h suits. `kept` has the transformed kernel. */
#include "trainer/backend/cpu/op.h"
#include "trainer/backend/cpu/winograd.h"

static void transform_kernel(const struct op *op, const struct task *task)
{
    winograd_prepare(task->step->kernels, op->layer, step_weights(task->step, op->layer->kernel),
                     task->index, task->count, op->kept);
}

static struct winograd describe(const struct op *op, const struct task *task)
{
    return (struct winograd){
        .kernels = task->step->kernels,
        .layer = op->layer,
        .prepared = op->kept,
        .scratch = task->scratch + op->summed.count,
        .examples = task->examples.count,
        .x = tensor_row(op->input->x, task->examples.first),
        .y = tensor_row(op->output, task->examples.first),
        .x_stride = op->input->x.stride,
        .y_stride = op->output.stride,
    };
}

static void forward(const struct op *op, const struct task *task)
{
    struct winograd job = describe(op, task);
    winograd_forward(&job, step_weights(task->step, op->layer->bias), op->relu);
}

/* Where one piece's gradient is left until it is added to the task's. */
static float *piece_gradient(const struct op *op, const struct task *task, struct range tensor)
{
    return op_partial(op, task, tensor) ? task->scratch + (tensor.first - op->summed.first) : NULL;
}

static void add_piece_gradient(const struct op *op, const struct task *task, struct range tensor)
{
    float *partial = op_partial(op, task, tensor);
    if (partial)
        task->step->kernels->add(tensor.count, partial, piece_gradient(op, task, tensor), partial);
}

static void backward(const struct op *op, const struct task *task)
{
    const struct port *input = op->input;
    struct winograd job = describe(op, task);
    struct winograd_gradients wanted = {
        .kernel = piece_gradient(op, task, op->layer->kernel),
        .bias = piece_gradient(op, task, op->layer->bias),
        .input = port_has_gradient(input) ? tensor_row(input->dx, task->examples.first) : NULL,
        .input_stride = input->dx.stride,
        .gate = input->gate,
    };
    winograd_backward(&job, &wanted);
    op_begin_partials(op, task);
    add_piece_gradient(op, task, op->layer->kernel);
    add_piece_gradient(op, task, op->layer->bias);
}

void winograd_op_prepare(struct op *op, size_t batch_max)
{
    (void)batch_max;
    op_sum_by_task(op);
    op->begin = transform_kernel;
    op->forward = forward;
    op->backward = backward;
    op->kept = host_alloc(winograd_prepared_floats(op->layer));
    op->scratch_floats = op->summed.count + winograd_scratch_floats(op->layer);
    op->piece_floats = winograd_prepared_floats(op->layer);
    op->flops = op_flops(op, winograd_flops(op->layer));
}
