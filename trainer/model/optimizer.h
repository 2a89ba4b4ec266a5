/* optimizer.h: the update rules, with Keras 3's constants and its placing of epsilon.
 * An optimizer's state is up to two flat buffers, its slots, and the number of updates so far. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define OPTIMIZER_EPSILON 1e-7F
/* The share of each new value in a moving average: 1 - beta_1, 1 - beta_2 and 1 - rho. */
#define ADAM_MEAN_SHARE 0.1F
#define ADAM_SQUARE_SHARE 0.001F
#define RMSPROP_SQUARE_SHARE 0.1F
#define ADADELTA_SQUARE_SHARE 0.05F

enum optimizer_kind {
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_ADADELTA,
    OPTIMIZER_NESTEROV, /* SGD with Nesterov's momentum */
    OPTIMIZER_KINDS
};

/* By kind, then NULL. */
extern const char *const optimizer_names[];
/* The same without Nesterov's, which needs a momentum too. */
extern const char *const optimizer_choices[];

struct optimizer {
    enum optimizer_kind kind;
    double learning_rate;
    double momentum; /* Nesterov's */
};

/* Slot 0 averages squared gradients, and slot 1 gradients. Adadelta's slot 1 averages squared
 * steps, and Nesterov's slot 0 is the velocity. */
size_t optimizer_slots(enum optimizer_kind kind);

/* What scales the `update`th update, counting from 1: Adam's corrects its averages' bias. */
float optimizer_rate(const struct optimizer *optimizer, uint64_t update);

/* One update of `count` parameters. Slots that the kind lacks are not touched. */
struct update {
    enum optimizer_kind kind;
    float rate, momentum;
    size_t count;
    const float *gradients;
    float *parameters, *squares, *means;
};

/* In plain C: the specification. */
void optimizer_apply(const struct update *update);
