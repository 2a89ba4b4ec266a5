/* A convolution that winograd.h suits. `kept` has the transformed kernel.
 *
 * Batch normalisation waits for memory, and this op for arithmetic. So this one fetches what its
 * neighbours of that kind will read and write next. */
#include "common/base/minmax.h"
#include "trainer/backend/cpu/op.h"
#include "trainer/backend/cpu/winograd.h"

enum {
    /* More would be out of the L2 cache again before its use, and take the kernel with it. */
    ERRAND_BYTES_MAX = 256 << 10
};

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

static struct memory_run rows_of(struct tensor tensor, struct range examples)
{
    size_t bytes = examples.count * tensor.stride * sizeof(float);
    return (struct memory_run){tensor_row(tensor, examples.first),
                               bytes <= ERRAND_BYTES_MAX ? bytes : 0};
}

/* Or near enough: pieces differ by an example at most, and a thread's tasks are neighbours. */
static struct range next_piece(const struct task *task)
{
    size_t first = task->examples.first + task->examples.count;
    return (struct range){first, min_u64(task->examples.count, task->step->batch->count - first)};
}

static void forward(const struct op *op, const struct task *task)
{
    struct winograd job = describe(op, task);
    if (op->norm_before) {
        job.errands[0] = rows_of(op->norm_before->input->x, next_piece(task));
        job.errands[1] = rows_of(op->norm_before->output, next_piece(task));
    }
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
    if (op->norm_before)
        job.errands[0] = rows_of(norm_census_inputs(op->norm_before), task->examples);
    if (op->norm_after) {
        job.errands[1] = rows_of(op->output, next_piece(task));
        job.errands[2] = rows_of(op->norm_after->output, next_piece(task));
    }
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
