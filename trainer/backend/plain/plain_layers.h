/* plain_layers.h: each kind of layer in scalar C, without its activation. */
#pragma once

#include "trainer/backend/backend.h"

/* One layer's part in one pass. Each array has a row for every example. A backward pass adds to
 * `dx` and to `gradients`. */
struct plain_job {
    const struct model *model;
    const struct layer *layer;
    const struct batch *batch;
    bool training;
    const float *parameters;
    float *gradients; /* NULL for a frozen layer, and when evaluating */
    const float *x[LAYER_SOURCES_MAX];
    float *dx[LAYER_SOURCES_MAX];
    float *y;
    const float *dy;
};

typedef void plain_step(const struct plain_job *job);

/* Dense and depthwise layers too. */
plain_step plain_conv_forward, plain_conv_backward;
plain_step plain_pool_forward, plain_pool_backward;
/* The layers that only move values: each output is one input, or a zero of padding. */
plain_step plain_move_forward, plain_move_backward;
plain_step plain_add_forward, plain_add_backward;
/* Dropout and rescaling. */
plain_step plain_scale_forward, plain_scale_backward;
plain_step plain_norm_forward, plain_norm_backward;
plain_step plain_activation_forward, plain_activation_backward;
