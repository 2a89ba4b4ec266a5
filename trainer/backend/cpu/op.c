#include "trainer/backend/cpu/op.h"

#include <string.h>

#include "common/base/alloc.h"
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
    free(op->partials);
    free(op->row_at);
    free(op->step_at);
    free(op->counting);
    free(op->gradient_row_at);
    free(op->quad_pixel_at);
    free(op->quad_tap_at);
    free(op->winners);
}

void op_load_images(const struct op *op, const struct task *task)
{
    const struct batch *batch = task->step->batch;
    size_t size = shape_size(op->layer->input);
    for (size_t i = 0, example = task->examples.first; i < task->examples.count; i++, example++) {
        float *image = tensor_row(op->input, example);
        if (batch->image_type == IMAGE_UINT8)
            task->step->kernels->divide_bytes(size, (const uint8_t *)batch->images + example * size,
                                              batch->divisor, image);
        else
            memcpy(image, (const float *)batch->images + example * size, size * sizeof(float));
    }
}

void op_loss_forward(const struct op *op, const struct task *task)
{
    const struct step *step = task->step;
    struct head head = model_head(step->host->backend.config.model);
    struct metrics metrics = {0};
    for (size_t i = 0, example = task->examples.first; i < task->examples.count; i++, example++)
        host_judge(step->host, head, step->batch, example, tensor_row(op->output, example),
                   &metrics);
    step->metrics[task->index] = metrics;
}

void op_loss_backward(const struct op *op, const struct task *task)
{
    const struct step *step = task->step;
    struct head head = model_head(step->host->backend.config.model);
    for (size_t i = 0, example = task->examples.first; i < task->examples.count; i++, example++) {
        float *logits = tensor_row(op->output, example);
        host_loss_slopes(step->host, head, step->batch, example, logits, logits);
    }
}

void op_sum_by_task(struct op *op)
{
    struct range kernel = op->layer->kernel, bias = op->layer->bias;
    size_t count = round_up(bias.first + bias.count - kernel.first, MODEL_TENSOR_ALIGNMENT);
    op->summed = (struct range){kernel.first, count};
    op->partials = host_alloc(op->tasks * count);
}

float *op_partial(const struct op *op, const struct task *task, struct range tensor)
{
    return op->partials + task->index * op->summed.count + (tensor.first - op->summed.first);
}

void step_update(const struct step *step, struct range range, const float *gradients)
{
    struct update update = host_update(step->host, range, gradients, step->rate);
    step->kernels->update(&update);
}

void op_sum_gradients(const struct op *op, const struct task *task)
{
    const struct step *step = task->step;
    struct range share = task_share(task, op->summed.count, MODEL_TENSOR_ALIGNMENT);
    struct range range = {op->summed.first + share.first, share.count};
    float *gradients = step->host->buffers[BUFFER_GRADIENTS] + range.first;
    step->kernels->sum_rows(op->slices ? op->slices : step->groups, share.count,
                            op->partials + share.first, op->summed.count, NULL, gradients);
    if (step->updating)
        step_update(step, range, gradients);
}

void op_update_model(const struct op *op, const struct task *task)
{
    (void)op;
    const struct host *host = task->step->host;
    struct range share =
        task_share(task, host->backend.config.model->buffer_floats, MODEL_TENSOR_ALIGNMENT);
    step_update(task->step, share, host->buffers[BUFFER_GRADIENTS] + share.first);
}
