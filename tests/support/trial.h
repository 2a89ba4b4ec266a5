/* trial.h: a small model with seeded weights and examples, to try back ends on. */
#pragma once

#include "trainer/backend/backend.h"

struct trial_spec {
    const char *layers; /* as for --layers, or else the graph's name */
    struct shape input;
    size_t classes, batch_max;
    const struct layer *graph;
    size_t graph_length;
    enum loss loss;
    bool has_targets; /* in place of labels */
};

struct trial {
    struct model model;
    size_t batch_max;
    float *parameters; /* biases included, unlike a fresh model's */
    float divisor;
    uint8_t *bytes;
    float *floats; /* the same images */
    int32_t *labels;
    float *targets; /* or NULL */
    uint64_t *keys;
};

/* A `coarse` trial has so few distinct values that its sums are exact, and often tie or are 0. */
struct trial *trial_create(const struct trial_spec *spec, uint64_t seed, bool coarse);
void trial_destroy(struct trial *trial);

/* Examples from `first` on, as a whole step. */
struct batch trial_batch(const struct trial *trial, size_t first, size_t count, enum dtype type);

/* Makes a back end that holds the trial's weights. The config's model and batch are filled in. */
MUST_USE enum status trial_open(const struct trial *trial, backend_create_fn *create,
                                struct backend_config config, struct backend **out,
                                struct error *err);
