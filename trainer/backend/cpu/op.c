#include "trainer/backend/cpu/op.h"

#include <string.h>

#include "common/base/minmax.h"

size_t *offsets_create(const struct axis *axes, size_t count)
{
    size_t total = 1;
    for (size_t i = 0; i < count; i++)
        total *= axes[i].count;
    size_t *offsets = ALLOC_ARRAY(size_t, total);
    for (size_t at = 0; at < total; at++) {
        size_t rest = at;
        for (size_t i = count; i-- > 0; rest /= axes[i].count)
            offsets[at] += rest % axes[i].count * axes[i].stride;
    }
    return offsets;
}

struct range task_share(const struct task *task, size_t total, size_t granule)
{
    size_t granules = (total + granule - 1) / granule;
    size_t first = granules * task->index / task->count * granule;
    size_t end = granules * (task->index + 1) / task->count * granule;
    return (struct range){first, min_u64(end, total) - first};
}

void op_free(struct op *op)
{
    free(op->input);
    free(op->forks);
    free(op->row_at);
    free(op->step_at);
    free(op->counting);
    free(op->gradient_row_at);
    free(op->quad_pixel_at);
    free(op->quad_tap_at);
    free(op->winners);
    free(op->kept);
    free(op->totals);
}

void op_load_images(const struct op *op, const struct task *task)
{
    (void)op;
    const struct batch *batch = task->step->batch;
    size_t size = shape_size(task->step->host->backend.config.model->input);
    FOR_EXAMPLES (example, task) {
        float *image = tensor_row(task->step->images, example);
        if (batch->image_type == DTYPE_UINT8)
            task->step->kernels->divide_bytes(size, (const uint8_t *)batch->images + example * size,
                                              batch->divisor, image);
        else
            memcpy(image, (const float *)batch->images + example * size, size * sizeof(float));
    }
}

void op_loss_forward(const struct op *op, const struct task *task)
{
    (void)op;
    const struct cpu_step *step = task->step;
    struct head head = model_head(step->host->backend.config.model);
    struct metrics metrics = task->continuing ? step->metrics[task->index] : (struct metrics){0};
    FOR_EXAMPLES (example, task)
        host_judge(step->host, head, step->batch, example, tensor_row(step->logits, example),
                   &metrics);
    step->metrics[task->index] = metrics;
}

void op_loss_backward(const struct op *op, const struct task *task)
{
    (void)op;
    const struct cpu_step *step = task->step;
    struct head head = model_head(step->host->backend.config.model);
    FOR_EXAMPLES (example, task) {
        float *logits = tensor_row(step->logits, example);
        host_loss_slopes(step->host, head, step->batch, example, logits, logits);
    }
}

void op_rectify(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task)
        task->step->kernels->relu(shape_size(op_output_shape(op)), tensor_row(op->output, example));
}

void op_merge_forks(const struct op *op, const struct task *task)
{
    const struct kernels *kernels = task->step->kernels;
    size_t size = shape_size(op_output_shape(op));
    FOR_EXAMPLES (example, task) {
        float *y = tensor_row(op->output, example), *total = op->relu ? task->scratch : y;
        const float *sum = tensor_row(op->forks[0], example);
        for (size_t i = 1; i < op->fork_count; i++, sum = total)
            kernels->add(size, sum, tensor_row(op->forks[i], example), total);
        if (op->relu)
            kernels->gate(size, total, y);
    }
}

void port_deliver(const struct port *port, const struct task *task, size_t example,
                  struct range part, const float *dx)
{
    float *to = tensor_row(port->dx, example) + part.first;
    if (port->gate)
        task->step->kernels->gate(part.count, dx, to);
    else
        memcpy(to, dx, part.count * sizeof(float));
}

void op_sum_by_task(struct op *op)
{
    struct range kernel = op->layer->kernel, bias = op->layer->bias;
    op->summed = (struct range){kernel.first, whole_lines(bias.first + bias.count - kernel.first)};
}

float *op_partial(const struct op *op, const struct task *task, struct range tensor)
{
    if (!op->partials || tensor.count == 0)
        return NULL;
    return op->partials + task->index * op->summed.count + (tensor.first - op->summed.first);
}

void op_begin_partials(const struct op *op, const struct task *task)
{
    float *partials = op_partial(op, task, op->summed);
    if (partials && !task->continuing)
        memset(partials, 0, op->summed.count * sizeof(float));
}

void step_update(const struct cpu_step *step, struct range range, const float *gradients)
{
    struct update update = host_update(step->host, range, gradients, step->rate);
    step->kernels->update(&update);
}

void op_sum_gradients(const struct op *op, const struct task *task)
{
    const struct cpu_step *step = task->step;
    struct range share = task_share(task, op->summed.count, MODEL_TENSOR_ALIGNMENT);
    struct range range = {op->summed.first + share.first, share.count};
    float *gradients = step->host->buffers[BUFFER_GRADIENTS] + range.first;
    if (op->partials)
        step->kernels->sum_rows(op->slices ? op->slices : step->groups, share.count,
                                op->partials + share.first, op->summed.count, NULL, gradients);
    else
        memset(gradients, 0, share.count * sizeof(float));
    if (step->updating)
        step_update(step, range, gradients);
}

void op_update_model(const struct op *op, const struct task *task)
{
    (void)op;
    struct host *host = task->step->host;
    struct range share =
        task_share(task, host->backend.config.model->trained_floats, MODEL_TENSOR_ALIGNMENT);
    step_update(task->step, share, host->buffers[BUFFER_GRADIENTS] + share.first);
    if (task->index == 0)
        host_update_statistics(host);
}
