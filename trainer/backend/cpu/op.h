/* op.h: a layer, or a fused run of layers, as the tuned back end runs it.
 *
 * An op's work is cut into tasks in one of two ways. By example, a task takes some of the batch
 * through the whole op. By slice, it takes the whole batch through part of the op, so that part's
 * weights stay in one core's cache. Tasks never share a sum: each fills a partial one, and those
 * are added in task order, so the result does not depend on which thread ran what. */
#pragma once

#include "common/base/alloc.h"
#include "trainer/backend/host.h"
#include "trainer/backend/simd/kernels.h"

/* A row for each example. The backward pass overwrites each value with its gradient, taken before
 * the ReLU that produced it. So an op's backward pass has its input, but not its output. */
struct tensor {
    float *values;
    size_t stride;
};

/* One input of an op. */
struct port {
    struct tensor x;
    /* Where its gradient goes: over x, unless other ops read that too. Empty if none is wanted. */
    struct tensor dx;
    bool gate; /* dx is x, and that came from a ReLU */
};

/* What every task of one pass shares. */
struct cpu_step {
    struct host *host;
    const struct kernels *kernels;
    const struct batch *batch;
    struct tensor images, logits;
    size_t groups;           /* how many tasks there are by example */
    struct metrics *metrics; /* one for each of those */
    bool training;
    bool updating; /* each gradient is applied as soon as it is final */
    float rate;
};

/* By example, a task comes in pieces: a few examples go through all of a phase's ops while they
 * are in the cache, and then the next few. */
struct task {
    const struct cpu_step *step;
    size_t index, count;   /* which of how many */
    struct range examples; /* the piece; or the whole batch, by slice */
    bool continuing;       /* an earlier piece has begun the task's partial sums */
    float *scratch;
};

#define FOR_EXAMPLES(example, task)                                                                \
    for (size_t example = (task)->examples.first;                                                  \
         (example) < (task)->examples.first + (task)->examples.count; (example)++)

struct op;
typedef void action_fn(const struct op *op, const struct task *task);

/* Something that depends on the whole batch: it is measured by example, then settled by one task.
 */
struct census {
    action_fn *measure, *settle;
};

struct op {
    const struct layer *layer;
    enum activation activation; /* the layer's own, or that of the next if it is fused in */
    float alpha;
    bool pooled;        /* 2 x 2 max pooling is fused in */
    bool relu;          /* it ends with one, which its readers' gates differentiate */
    struct port *input; /* one for each of the layer's sources */
    struct tensor output;
    struct tensor *forks; /* if several ops read the output, the gradient that each gives */
    size_t fork_count;
    const struct op *norm_before, *norm_after; /* with no other weights between; or NULL */
    size_t slices;                             /* 0 to go by example */
    size_t granule; /* the inputs that a dense op's slices are multiples of, or a run's examples */
    size_t tasks;   /* the most that it is cut into */

    /* Set by the *_prepare functions. Actions come in this order, and are NULL where an op lacks
     * them. */
    action_fn *begin;         /* for any number of tasks, before any op's forward pass */
    struct census statistics; /* only in training */
    action_fn *forward;
    action_fn *finish; /* by example, even after a forward pass by slice */
    struct census slopes;
    action_fn *backward;
    action_fn *backward_weights, *backward_input; /* the same in two parts, where that is useful */
    size_t scratch_floats;
    size_t piece_floats; /* the weights and sums that each piece goes through, however small */
    double flops;        /* in one example's forward and backward pass */

    /* The parameters whose gradients are left as a partial sum for each task. The network supplies
     * the room, and a frozen layer needs none. */
    struct range summed;
    float *partials;
    bool shares_partials; /* with other ops, so they must be added up at once */

    /* Offsets for the kernels, and what lasts from one action to another; see each op. */
    size_t *row_at, *step_at, *counting, *gradient_row_at, *quad_pixel_at, *quad_tap_at;
    uint8_t *winners;
    float *kept;
    double *totals;
};

typedef void prepare_fn(struct op *op, size_t batch_max);
prepare_fn conv_prepare, dense_prepare, depthwise_prepare, norm_prepare, pool_prepare;
prepare_fn large_conv_prepare, winograd_op_prepare;
prepare_fn activation_prepare, dropout_prepare, rescale_prepare;
prepare_fn add_prepare, concatenate_prepare, pad_prepare, permute_prepare;
void op_free(struct op *op);

/* Whether a convolution can take in the 2 x 2 pooling after it, and whether it can go by slice. */
bool conv_can_pool(const struct layer *layer);
bool conv_can_slice(const struct op *op);
/* Whether it is max pooling, with windows that lie side by side and no padding. */
bool pool_is_tiled(const struct layer *layer);

/* What a normalisation's backward census reads beside the gradient. */
struct tensor norm_census_inputs(const struct op *op);

/* By example, and for no op in particular. */
action_fn op_load_images, op_loss_forward, op_loss_backward;
/* By example. The first applies the op's ReLU, and the second adds up its forks. */
action_fn op_rectify, op_merge_forks;
/* For any number of tasks. The first adds up the partial gradients; the second updates the whole
 * model from BUFFER_GRADIENTS. */
action_fn op_sum_gradients, op_update_model;

/* Asks for a partial gradient of the op's kernel and bias in each task. */
void op_sum_by_task(struct op *op);
/* A task's partial gradient of the op's kernel or bias; NULL if that is absent or frozen. */
float *op_partial(const struct op *op, const struct task *task, struct range tensor);
/* Zeroes them, unless the task is continuing. */
void op_begin_partials(const struct op *op, const struct task *task);
void step_update(const struct cpu_step *step, struct range range, const float *gradients);

/* Hands back the gradient of `part` of one example's input. */
void port_deliver(const struct port *port, const struct task *task, size_t example,
                  struct range part, const float *dx);

/* The task's even share of `total` things, cut at multiples of `granule`. */
struct range task_share(const struct task *task, size_t total, size_t granule);

/* The offsets i * strides[0] + j * strides[1] + ..., with the last index running fastest. */
struct axis {
    size_t count, stride;
};
size_t *offsets_create(const struct axis *axes, size_t count);
#define OFFSETS(...)                                                                               \
    offsets_create((struct axis[]){__VA_ARGS__}, COUNT_OF(((struct axis[]){__VA_ARGS__})))

static inline size_t round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline size_t whole_lines(size_t floats)
{
    return round_up(floats, MODEL_TENSOR_ALIGNMENT);
}

static inline float *tensor_row(struct tensor tensor, size_t example)
{
    return tensor.values + example * tensor.stride;
}

static inline bool port_has_gradient(const struct port *port)
{
    return port->dx.values != NULL;
}

static inline struct shape op_output_shape(const struct op *op)
{
    return op->layer[op->pooled].output;
}

/* The products of a layer that costs as much for each gradient as for its output. */
static inline double op_flops(const struct op *op, double forward)
{
    return forward * (1 + !op->layer->frozen + port_has_gradient(op->input));
}

/* NULL for a tensor that the layer lacks. */
static inline const float *step_weights(const struct cpu_step *step, struct range tensor)
{
    return tensor.count ? step->host->buffers[BUFFER_PARAMETERS] + tensor.first : NULL;
}
