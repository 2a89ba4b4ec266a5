/* op.h: one step of a network, from one tensor to another and back. A layer is one op or a few. */
#pragma once

#include "trainer/backend/cuda/blas.h"
#include "trainer/backend/cuda/column_sum.h"
#include "trainer/backend/cuda/dnn.h"
#include "trainer/backend/cuda/kernels.h"
#include "trainer/backend/cuda/network.h"
#include "trainer/backend/cuda/stem.h"

/* What all of a network's ops share. */
struct workshop {
    struct gpu *gpu;
    struct blas *blas;
    struct dnn *dnn; /* NULL until an op needs it */
    const struct model *model;
    size_t batch;
    struct state state;
};

struct tensor {
    float *values;
    float *slopes; /* the loss's gradient; NULL where no trained weights come before */
    size_t count;
};

struct op;
typedef void op_step_fn(const struct op *op, const struct feed *feed);

struct op {
    struct workshop *shop;
    const struct layer *layer;
    size_t source; /* which of the layer's x is */
    struct tensor x, y;
    bool adds; /* to x.slopes, which a later op has written by then */

    op_step_fn *forward;
    op_step_fn *backward; /* called only if y has slopes */
    struct column_sum sum;
    union {
        struct stem stem;
        struct {
            struct dnn_layer *dnn;
            struct move_args pad; /* for what cuDNN cannot pad; it may have no elements */
            struct tensor padded;
        };
        struct move_args move;
        struct window_args window;
        struct {
            struct norm_args args;
            struct norm_merge_args merge; /* it may have no elements */
            struct norm_settle_args settle;
        } norm;
        const float *addend;
        struct outcome *outcomes;
    };
};

/* Each takes an op that is filled in as far as `adds`, and completes it. What it allocates lasts
 * until gpu_close. Unless it says so, it leaves out the layer's bias and ReLU. */
typedef void op_plan_fn(struct op *op);

op_plan_fn op_plan_dense, op_plan_conv, op_plan_stem;
op_plan_fn op_plan_depthwise, op_plan_pool;
op_plan_fn op_plan_norm; /* with beta and the ReLU */
op_plan_fn op_plan_scale, op_plan_dropout, op_plan_function;
op_plan_fn op_plan_move;     /* one source of a concatenation, a pad, a permutation or an input */
op_plan_fn op_plan_activate; /* the bias and ReLU; x and y have the same slopes */
op_plan_fn op_plan_head;     /* with a dense layer's bias; x and y are the same */
/* One source of an addition. `sum` holds the sum of those before, and is NULL for the first. */
void op_plan_add(struct op *op, const float *sum);

/* Whether cuDNN does the pooling, whose backward pass then reads y. */
bool op_pools_by_dnn(const struct op *op);
void op_plan_dnn_pool(struct op *op);

/* Copies x into the middle of a padded tensor, whose border keeps the zeros that it starts with. */
struct move_args op_pad_move(const struct op *op, struct padding padding, float *padded);
/* Takes the gradient back along a move. */
void op_move_back(const struct op *op, struct move_args move, const float *slopes);

#define OP_LAUNCH(op, lane, kernel, args)                                                          \
    CUDA((op)->shop->gpu, launch_##kernel((args), (op)->shop->gpu->streams[lane]))

static inline void *op_alloc(const struct op *op, size_t count, size_t size)
{
    return gpu_alloc(op->shop->gpu, count * size);
}

static inline float *op_parameters(const struct op *op, struct range range)
{
    return range.count ? op->shop->state.buffers[BUFFER_PARAMETERS] + range.first : NULL;
}

/* NULL if there are no such weights, or they are frozen. */
static inline float *op_gradients(const struct op *op, struct range range)
{
    bool trained = range.count && !op->layer->frozen;
    return trained ? op->shop->state.buffers[BUFFER_GRADIENTS] + range.first : NULL;
}

static inline struct sink op_sink(const struct op *op)
{
    return (struct sink){op->x.slopes, op->adds};
}

static inline size_t op_layer_index(const struct op *op)
{
    return (size_t)(op->layer - op->shop->model->layers);
}

static inline enum activation op_activation(const struct op *op)
{
    return model_own_activation(op->shop->model, op_layer_index(op));
}

/* The first layer passes nothing further back, which leaves the main lane free for its weights. */
static inline enum lane op_take_weights_lane(const struct op *op)
{
    if (!op->x.slopes)
        return LANE_MAIN;
    gpu_follow(op->shop->gpu, LANE_WEIGHTS, LANE_MAIN);
    return LANE_WEIGHTS;
}
