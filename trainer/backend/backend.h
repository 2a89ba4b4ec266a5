/* backend.h: one model's weights and arithmetic, on whatever device a back end drives.
 *
 * A back end is told the model and the largest batch once, and allocates everything then. Its
 * memory is its own: callers copy in and out. A step may return before the device has done it, and
 * only the backend_read* calls wait. Use a back end from one thread at a time. The same
 * configuration and batches give the same bits on every run. */
#pragma once

#include <stdbool.h>

#include "common/array/dtype.h"
#include "trainer/model/model.h"
#include "trainer/model/optimizer.h"

/* Sums gradients over ranks. In each training step, even on an empty batch, the back end calls
 * `start` for each range of backend_exchange_ranges that is not empty, in order, as soon as its
 * gradients are final, then `finish`, then updates. The calls come on the caller's thread. */
struct exchange {
    /* `gradients` is host memory, to be summed in place by the time that `finish` returns. */
    enum status (*start)(void *context, float *gradients, size_t count, struct error *err);
    enum status (*finish)(void *context, struct error *err);
    /* Gives every rank all ranks' `size` bytes, by rank. It waits, so it is for setting up. */
    enum status (*share)(void *context, const void *mine, size_t size, void *all,
                         struct error *err);
    void *context;
    uint32_t rank, size;
    uint32_t local_rank, local_size; /* among the ranks on this host */
};

enum {
    EXCHANGE_DENSE, /* from the first dense layer on: most of the weights, and ready first */
    EXCHANGE_REST,
    EXCHANGE_RANGES
};

/* The model and the exchange must outlive the back end. */
struct backend_config {
    const struct model *model;
    struct optimizer optimizer;
    size_t batch_max;
    size_t threads;
    const struct exchange *exchange; /* NULL for a lone rank */
};

/* Host memory, which the caller may reuse as soon as the call returns. */
struct batch {
    size_t count;          /* from 0 to batch_max */
    size_t global_count;   /* over all ranks: each example's gradient is divided by it */
    enum dtype image_type; /* float32; or uint8, which the back end divides by `divisor` */
    float divisor;
    const void *images;
    /* At most one of these. With neither, an evaluation gives predictions alone. */
    const int32_t *labels;
    const float *targets; /* [count, classes] */
    const uint64_t *keys; /* each example's, for dropout; needed to train a model that has it */
};

static inline bool batch_is_labelled(const struct batch *batch)
{
    return batch->labels || batch->targets;
}

static inline struct truth batch_truth(const struct batch *batch, size_t classes, size_t example)
{
    if (batch->targets)
        return (struct truth){.values = batch->targets + example * classes};
    return (struct truth){.label = batch->labels[example]};
}

/* Running totals over the labelled examples of every pass. */
struct metrics {
    double loss;
    uint64_t correct, examples;
};

/* Each has the model's buffer_floats, in its layout.
 *
 * Batch normalisation uses each rank's own examples. The "gradient" of a moving statistic is
 * (1 - momentum) * (moving - this batch's) * count / global_count. It is exchanged with the rest,
 * and an update subtracts it as it is, so every rank holds the same statistics. */
enum buffer {
    BUFFER_PARAMETERS,
    BUFFER_GRADIENTS, /* holds PASS_GRADIENTS' result; PASS_TRAIN leaves it undefined */
    BUFFER_SLOT_0,    /* as many as optimizer_slots says */
    BUFFER_SLOT_1,
    BUFFER_COUNT
};

enum pass {
    PASS_EVALUATE,  /* forward only, with no dropout and with the moving statistics */
    PASS_GRADIENTS, /* and backward, with no exchange */
    PASS_TRAIN,     /* and backward, exchange and update: one call, to be fused or replayed whole */
    PASS_COUNT
};

struct backend;

/* What a back end provides. The functions below have checked the arguments. `rate` is all that
 * changes in the update from one step to the next. */
struct backend_ops {
    void (*destroy)(struct backend *backend);
    enum status (*run)(struct backend *backend, enum pass pass, const struct batch *batch,
                       float rate, struct error *err);
    enum status (*update)(struct backend *backend, float rate, struct error *err);
    enum status (*read)(struct backend *backend, enum buffer buffer, float *to, struct error *err);
    enum status (*write)(struct backend *backend, enum buffer buffer, const float *from,
                         struct error *err);
    enum status (*read_predictions)(struct backend *backend, size_t count, float *to,
                                    struct error *err);
    enum status (*read_metrics)(struct backend *backend, struct metrics *to, struct error *err);
    enum status (*write_metrics)(struct backend *backend, const struct metrics *from,
                                 struct error *err);
};

/* The first member of each back end's own struct. */
struct backend {
    const struct backend_ops *ops;
    struct backend_config config;
    char description[128];
    uint64_t updates; /* the optimizer's step count; a checkpoint saves and restores it */
    size_t last_count;
};

/* How every back end is made. Its buffers and metrics start as zeros. */
typedef enum status backend_create_fn(const struct backend_config *config, struct backend **out,
                                      struct error *err);

void backend_destroy(struct backend *backend);

/* Writes Keras' initial weights for `seed`, which are the same on every back end. */
MUST_USE enum status backend_initialize(struct backend *backend, uint64_t seed, struct error *err);

MUST_USE enum status backend_run(struct backend *backend, enum pass pass, const struct batch *batch,
                                 struct error *err);
/* Applies the optimizer to BUFFER_GRADIENTS, as it stands. */
MUST_USE enum status backend_update(struct backend *backend, struct error *err);

MUST_USE enum status backend_read(struct backend *backend, enum buffer buffer, float *to,
                                  struct error *err);
MUST_USE enum status backend_write(struct backend *backend, enum buffer buffer, const float *from,
                                   struct error *err);
/* The last batch's outputs, as [count, classes]. */
MUST_USE enum status backend_read_predictions(struct backend *backend, float *to,
                                              struct error *err);
MUST_USE enum status backend_read_metrics(struct backend *backend, struct metrics *to,
                                          struct error *err);
MUST_USE enum status backend_write_metrics(struct backend *backend, const struct metrics *from,
                                           struct error *err);

bool backend_has_buffer(const struct backend_config *config, enum buffer buffer);
/* The first layer of EXCHANGE_DENSE: 0 in a model that has no dense one. */
size_t backend_exchange_split(const struct model *model);
/* They depend on the model alone, so ranks with different back ends agree. */
void backend_exchange_ranges(const struct model *model, struct range ranges[EXCHANGE_RANGES]);
