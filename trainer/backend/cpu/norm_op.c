/* Batch normalisation with its activation and perhaps 2 x 2 pooling. Each direction takes a census,
 * in the phase that produced what it measures, and then makes one pass.
 *
 * `totals` has two sums for each channel of each task. `kept` has the tables below and then, with
 * pooling, the input that won each window: all that the backward census needs to read. */
#include <string.h>

#include "common/base/minmax.h"
#include "trainer/backend/cpu/op.h"

enum {
    /* Float32 sums cover no more pixels than this before they are added to doubles. */
    RUN_PIXELS_MAX = 1024
};

/* Each has a value for each channel. All but the last are as in `struct norm`. */
enum table {
    TABLE_MEANS,
    TABLE_SCALES,
    TABLE_SHIFTS,
    TABLE_DRIFTS,
    TABLE_TILTS,
    TABLE_INVERSE_DEVIATIONS,
    TABLES
};

struct total {
    double sum, products;
};

static size_t count_channels(const struct op *op)
{
    return op->layer->input.channels;
}

static float *table(const struct op *op, enum table which)
{
    return op->kept + which * whole_lines(count_channels(op));
}

struct tensor norm_census_inputs(const struct op *op)
{
    return op->pooled ? (struct tensor){table(op, TABLES), op->output.stride} : op->input->x;
}

static double batch_pixels(const struct op *op, const struct cpu_step *step)
{
    return (double)(step->batch->count * op->layer->input.height * op->layer->input.width);
}

static struct norm describe(const struct op *op, size_t example)
{
    return (struct norm){
        .height = op->layer->input.height,
        .width = op->layer->input.width,
        .channels = count_channels(op),
        .means = table(op, TABLE_MEANS),
        .scales = table(op, TABLE_SCALES),
        .shifts = table(op, TABLE_SHIFTS),
        .drifts = table(op, TABLE_DRIFTS),
        .tilts = table(op, TABLE_TILTS),
        .x = tensor_row(op->input->x, example),
        .y = tensor_row(op->output, example),
        .chosen = op->pooled ? tensor_row(norm_census_inputs(op), example) : NULL,
        .relu = op->relu,
        .gate = op->input->gate,
    };
}

/* An activation other than ReLU. It never comes with pooling. */
static bool is_curved(const struct op *op)
{
    return op->activation > ACTIVATION_RELU;
}

/* Takes the gradient back through that. What went into it was not kept, and is worked out again. */
static void undo_curve(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        struct norm job = describe(op, example);
        float *dy = job.y;
        job.y = task->scratch;
        task->step->kernels->norm(&job);
        task->step->kernels->activate_backward(op->activation, op->alpha,
                                               shape_size(op->layer->input), job.y, dy, dy);
    }
}

static void set_channel(const struct op *op, const struct cpu_step *step, size_t i, double mean,
                        double variance)
{
    const float *gammas = step_weights(step, op->layer->kernel);
    const float *betas = step_weights(step, op->layer->bias);
    double inverse = 1 / sqrt(variance + op->layer->epsilon);
    table(op, TABLE_MEANS)[i] = (float)mean;
    table(op, TABLE_SCALES)[i] = (float)(gammas ? gammas[i] * inverse : inverse);
    table(op, TABLE_SHIFTS)[i] = betas ? betas[i] : 0;
    table(op, TABLE_INVERSE_DEVIATIONS)[i] = (float)inverse;
}

static void use_moving_statistics(const struct op *op, const struct task *task)
{
    const struct cpu_step *step = task->step;
    if (step->training && !op->layer->frozen)
        return;
    const float *means = step_weights(step, op->layer->mean);
    const float *variances = step_weights(step, op->layer->variance);
    struct range share = task_share(task, count_channels(op), MODEL_TENSOR_ALIGNMENT);
    for (size_t i = share.first; i < share.first + share.count; i++)
        set_channel(op, step, i, means[i], variances[i]);
}

static double *task_totals(const struct op *op, size_t task)
{
    return op->totals + task * 2 * whole_lines(count_channels(op));
}

static struct total batch_total(const struct op *op, const struct cpu_step *step, size_t channel)
{
    struct total total = {0};
    for (size_t task = 0; task < step->groups; task++) {
        total.sum += task_totals(op, task)[2 * channel];
        total.products += task_totals(op, task)[2 * channel + 1];
    }
    return total;
}

/* Without `dy` the totals are of x and its square. They are taken about the run's first pixel, and
 * moved to 0 in doubles, or else a large mean would round the variance away. */
static void measure_run(const struct op *op, const struct task *task, size_t pixels, const float *x,
                        const float *dy)
{
    size_t channels = count_channels(op);
    float *sums = memset(task->scratch, 0, 2 * whole_lines(channels) * sizeof(float));
    float *products = sums + whole_lines(channels);
    task->step->kernels->moments(&(struct moments){
        pixels, channels, x, dy ? table(op, TABLE_MEANS) : x, dy, sums, products});
    double *totals = task_totals(op, task->index);
    for (size_t i = 0; i < channels; i++) {
        double centre = dy ? 0 : x[i], sum = sums[i] + (double)pixels * centre;
        totals[2 * i] += sum;
        totals[2 * i + 1] += products[i] + centre * (sums[i] + sum);
    }
}

static void measure(const struct op *op, const struct task *task, bool slopes)
{
    size_t channels = count_channels(op);
    struct shape shape = slopes ? op_output_shape(op) : op->layer->input;
    size_t pixels = shape.height * shape.width;
    struct tensor x = slopes ? norm_census_inputs(op) : op->input->x;
    if (!task->continuing)
        memset(task_totals(op, task->index), 0, 2 * channels * sizeof(double));
    FOR_EXAMPLES (example, task)
        for (size_t done = 0; done < pixels; done += RUN_PIXELS_MAX)
            measure_run(op, task, min_u64(pixels - done, RUN_PIXELS_MAX),
                        tensor_row(x, example) + done * channels,
                        slopes ? tensor_row(op->output, example) + done * channels : NULL);
}

static void measure_inputs(const struct op *op, const struct task *task)
{
    measure(op, task, false);
}

static void measure_slopes(const struct op *op, const struct task *task)
{
    if (is_curved(op))
        undo_curve(op, task);
    measure(op, task, true);
}

/* As backend.h defines it. Nothing later in the step reads the moving statistics. */
static void move_statistic(const struct op *op, const struct cpu_step *step, size_t at,
                           double towards)
{
    float *moving = step->host->buffers[BUFFER_PARAMETERS] + at;
    double share = (double)step->batch->count / (double)step->batch->global_count;
    float gradient = (float)((1.0 - op->layer->momentum) * (*moving - towards) * share);
    step->host->buffers[BUFFER_GRADIENTS][at] = gradient;
    if (step->updating)
        *moving -= gradient;
}

static void clear_gradients(const struct cpu_step *step, struct range tensor)
{
    memset(step->host->buffers[BUFFER_GRADIENTS] + tensor.first, 0,
           whole_lines(tensor.count) * sizeof(float));
}

static void settle_statistics(const struct op *op, const struct task *task)
{
    const struct cpu_step *step = task->step;
    const struct layer *layer = op->layer;
    clear_gradients(step, layer->mean);
    clear_gradients(step, layer->variance);
    if (layer->frozen || step->batch->count == 0)
        return;
    for (size_t i = 0; i < count_channels(op); i++) {
        struct total total = batch_total(op, step, i);
        double mean = total.sum / batch_pixels(op, step);
        double variance = total.products / batch_pixels(op, step) - mean * mean;
        variance = variance < 0 ? 0 : variance;
        set_channel(op, step, i, mean, variance);
        move_statistic(op, step, layer->mean.first + i, mean);
        move_statistic(op, step, layer->variance.first + i, variance);
    }
}

/* The pass that follows reads only the tables, so gamma and beta may change now. */
static void settle_slopes(const struct op *op, const struct task *task)
{
    const struct cpu_step *step = task->step;
    const struct layer *layer = op->layer;
    float *gradients = step->host->buffers[BUFFER_GRADIENTS];
    clear_gradients(step, layer->kernel);
    clear_gradients(step, layer->bias);
    for (size_t i = 0; step->batch->count > 0 && i < count_channels(op); i++) {
        struct total total = batch_total(op, step, i);
        double inverse = table(op, TABLE_INVERSE_DEVIATIONS)[i];
        table(op, TABLE_DRIFTS)[i] = (float)(-total.sum / batch_pixels(op, step));
        table(op, TABLE_TILTS)[i] =
            (float)(-total.products * inverse * inverse / batch_pixels(op, step));
        if (!layer->no_scale)
            gradients[layer->kernel.first + i] = (float)(total.products * inverse);
        if (!layer->no_bias)
            gradients[layer->bias.first + i] = (float)total.sum;
    }
    if (step->updating) {
        step_update(step, layer->kernel, gradients + layer->kernel.first);
        step_update(step, layer->bias, gradients + layer->bias.first);
    }
}

static void forward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        struct norm job = describe(op, example);
        task->step->kernels->norm(&job);
        if (is_curved(op))
            task->step->kernels->activate(op->activation, op->alpha, shape_size(op->layer->input),
                                          job.y, job.y);
    }
}

static void backward(const struct op *op, const struct task *task)
{
    FOR_EXAMPLES (example, task) {
        struct norm job = describe(op, example);
        job.dx = tensor_row(op->input->dx, example);
        task->step->kernels->norm_backward(&job);
    }
}

void norm_prepare(struct op *op, size_t batch_max)
{
    size_t line = whole_lines(count_channels(op));
    op->begin = use_moving_statistics;
    op->statistics.settle = settle_statistics;
    op->forward = forward;
    op->backward = port_has_gradient(op->input) ? backward : NULL;
    op->kept = host_alloc(TABLES * line + (op->pooled ? batch_max * op->output.stride : 0));
    op->scratch_floats = max_u64(2 * line, is_curved(op) ? op->output.stride : 0);
    if (op->layer->frozen) {
        op->slopes.measure = is_curved(op) ? undo_curve : NULL;
        op_sum_by_task(op);
        return;
    }
    op->statistics.measure = measure_inputs;
    op->slopes = (struct census){measure_slopes, settle_slopes};
    op->totals = alloc_aligned(op->tasks * 2 * line, sizeof(double));
}
