/* A dense layer. A slice is a run of its inputs, and so of its kernel's rows: the forward pass then
 * leaves partial outputs, and the backward pass gives final gradients. By example it is the other
 * way about. row_at has each example's offset in the input, and gradient_row_at in the output. */
#include "common/base/minmax.h"
#include "trainer/backend/cpu/op.h"

enum {
    /* Rows of the kernel taken at a time, so that they stay in the L1 cache while in use. */
    FORWARD_PANEL = 128,
    BACKWARD_PANEL = 64,
};

static struct range task_inputs(const struct op *op, const struct task *task)
{
    size_t inputs = op->layer->input.channels;
    return op->slices ? task_share(task, inputs, op->granule) : (struct range){0, inputs};
}

static struct range kernel_rows(const struct op *op, struct range inputs)
{
    size_t units = op->layer->units;
    return (struct range){op->layer->kernel.first + inputs.first * units, inputs.count * units};
}

/* The rest of `inputs` from `done` on, but no more than `most`. */
static struct range next_panel(struct range inputs, size_t done, size_t most)
{
    return (struct range){inputs.first + done, min_u64(inputs.count - done, most)};
}

/* In `kept`, laid out as [examples, slices], so that gathering an example reads one run of memory.
 */
static struct tensor partial_outputs(const struct op *op, size_t slice)
{
    return (struct tensor){op->kept + slice * op->output.stride, op->slices * op->output.stride};
}

static void forward(const struct op *op, const struct task *task)
{
    const struct layer *layer = op->layer;
    struct range inputs = task_inputs(op, task);
    struct tensor output = op->slices ? partial_outputs(op, task->index) : op->output;
    for (size_t done = 0; done < inputs.count; done += FORWARD_PANEL) {
        struct range panel = next_panel(inputs, done, FORWARD_PANEL);
        bool finishing = !op->slices && done + panel.count == inputs.count;
        task->step->kernels->gemm(&(struct gemm){
            .rows = task->examples.count,
            .columns = layer->units,
            .depth = panel.count,
            .a = tensor_row(op->input->x, task->examples.first) + panel.first,
            .row_at = op->row_at,
            .step_at = op->counting,
            .b = step_weights(task->step, kernel_rows(op, panel)),
            .b_stride = layer->units,
            .c = tensor_row(output, task->examples.first),
            .c_stride = output.stride,
            .accumulate = done > 0,
            .bias = finishing ? step_weights(task->step, layer->bias) : NULL,
            .relu = finishing && op->relu,
        });
    }
}

static void gather(const struct op *op, const struct task *task)
{
    const struct kernels *kernels = task->step->kernels;
    const struct layer *layer = op->layer;
    FOR_EXAMPLES (example, task) {
        float *y = tensor_row(op->output, example);
        kernels->sum_rows(op->slices, layer->units, tensor_row(partial_outputs(op, 0), example),
                          op->output.stride, step_weights(task->step, layer->bias), y);
        if (op->relu)
            kernels->relu(layer->units, y);
    }
}

/* A gradient that is applied at once need never leave the cache. */
static float *gradient_place(const struct op *op, const struct task *task, struct range tensor)
{
    if (!op->slices)
        return op_partial(op, task, tensor);
    if (task->step->updating)
        return task->scratch + BACKWARD_PANEL * op->layer->units;
    return task->step->host->buffers[BUFFER_GRADIENTS] + tensor.first;
}

static void kernel_gradient(const struct op *op, const struct task *task, struct range panel)
{
    float *dw = gradient_place(op, task, kernel_rows(op, panel));
    task->step->kernels->gemm(&(struct gemm){
        .rows = panel.count,
        .columns = op->layer->units,
        .depth = task->examples.count,
        .a = tensor_row(op->input->x, task->examples.first) + panel.first,
        .row_at = op->counting,
        .step_at = op->row_at,
        .b = tensor_row(op->output, task->examples.first),
        .b_stride = op->output.stride,
        .c = dw,
        .c_stride = op->layer->units,
        .accumulate = task->continuing,
    });
    if (op->slices && task->step->updating)
        step_update(task->step, kernel_rows(op, panel), dw);
}

static void bias_gradient(const struct op *op, const struct task *task)
{
    if (op->layer->no_bias || (op->slices && task->index > 0))
        return;
    float *db = gradient_place(op, task, op->layer->bias);
    task->step->kernels->sum_rows(task->examples.count, op->layer->units,
                                  tensor_row(op->output, task->examples.first), op->output.stride,
                                  task->continuing ? db : NULL, db);
    if (op->slices && task->step->updating)
        step_update(task->step, op->layer->bias, db);
}

/* From the panel's transpose, in the scratch memory. */
static void replace_input_by_gradient(const struct op *op, const struct task *task,
                                      struct range panel)
{
    task->step->kernels->gemm(&(struct gemm){
        .rows = task->examples.count,
        .columns = panel.count,
        .depth = op->layer->units,
        .a = tensor_row(op->output, task->examples.first),
        .row_at = op->gradient_row_at,
        .step_at = op->counting,
        .b = task->scratch,
        .b_stride = BACKWARD_PANEL,
        .c = tensor_row(op->input->dx, task->examples.first) + panel.first,
        .c_stride = op->input->dx.stride,
        .gate = op->input->gate,
    });
}

/* The order matters: the transpose keeps the weights from before their update, and the inputs are
 * overwritten only once the weights' gradient has read them. */
static void run_backward(const struct op *op, const struct task *task, bool weights, bool input)
{
    struct range inputs = task_inputs(op, task);
    for (size_t done = 0; done < inputs.count; done += BACKWARD_PANEL) {
        struct range panel = next_panel(inputs, done, BACKWARD_PANEL);
        if (input)
            task->step->kernels->transpose(panel.count, op->layer->units,
                                           step_weights(task->step, kernel_rows(op, panel)),
                                           op->layer->units, task->scratch, BACKWARD_PANEL);
        if (weights)
            kernel_gradient(op, task, panel);
        if (input)
            replace_input_by_gradient(op, task, panel);
    }
    if (weights)
        bias_gradient(op, task);
}

static void backward(const struct op *op, const struct task *task)
{
    run_backward(op, task, !op->layer->frozen, port_has_gradient(op->input));
}

static void backward_weights(const struct op *op, const struct task *task)
{
    run_backward(op, task, true, false);
}

static void backward_input(const struct op *op, const struct task *task)
{
    run_backward(op, task, false, true);
}

void dense_prepare(struct op *op, size_t batch_max)
{
    size_t units = op->layer->units;
    op->forward = forward;
    op->backward = backward;
    op->backward_weights = op->layer->frozen ? NULL : backward_weights;
    op->backward_input = port_has_gradient(op->input) ? backward_input : NULL;
    op->scratch_floats = 2 * units * BACKWARD_PANEL;
    op->flops = op_flops(op, layer_forward_flops(op->layer));
    op->piece_floats = op->layer->kernel.count;
    op->row_at = OFFSETS({batch_max, op->input->x.stride});
    op->gradient_row_at = OFFSETS({batch_max, op->output.stride});
    op->counting = OFFSETS({max_u64(units, FORWARD_PANEL), 1});
    if (op->slices) {
        op->finish = gather;
        op->kept = host_alloc(batch_max * op->slices * op->output.stride);
    }
    if (!op->slices || op->layer->frozen)
        op_sum_by_task(op);
}
