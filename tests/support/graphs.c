#include "tests/support/graphs.h"

#include "tests/support/graph_words.h"

static const struct layer cifar[] = {
    {LAYER_CONV, .units = 5, SAME_3, .no_bias = true},
    {NORM, RELU},
    {LAYER_CONV, .units = 18, SAME_3, RELU},
    {NORM},
    {LAYER_MAX_POOL, WINDOW(2, 2)},
    {LAYER_DROPOUT, .rate = 0.25F},
    {.kind = LAYER_FLATTEN},
    {LAYER_DENSE, .units = 9, RELU},
    {LAYER_DROPOUT, .rate = 0.5F},
    {LAYER_DENSE, .units = 4, SOFTMAX},
};

static const struct layer residual[] = {
    {LAYER_RESCALE, .scale = 2, .offset = -1},
    {LAYER_PAD, .padding = {1, 0, 2, 1}},
    {LAYER_CONV, .units = 6, WINDOW(3, 3), STRIDE(2, 2), .padding = {0, 1, 1, 1}, RELU},
    {LAYER_DEPTHWISE, .units = 1, SAME_3, .no_bias = true},
    {NORM, .no_scale = true},
    {LAYER_ADD, FROM(3, 5, 3), RELU},
    {LAYER_DEPTHWISE, .units = 3, WINDOW(2, 3), STRIDE(1, 2), RELU},
    {LAYER_AVERAGE_POOL, WINDOW(2, 2)},
    {.kind = LAYER_FLATTEN},
    {LAYER_DENSE, .units = 3},
    {ACTIVATE(SOFTMAX)},
};

static const struct layer branches[] = {
    {LAYER_CONV, .units = 3, WINDOW(1, 1)},
    {LAYER_MAX_POOL, WINDOW(3, 3), STRIDE(2, 2), .padding = {1, 1, 0, 1}},
    {LAYER_AVERAGE_POOL, FROM(1), WINDOW(3, 3), STRIDE(2, 2), .padding = {1, 1, 0, 1}},
    {LAYER_CONV, FROM(0), .units = 17, WINDOW(1, 1), STRIDE(2, 2), RELU},
    {LAYER_CONCATENATE, FROM(2, 3, 4), .axis = 2},
    {LAYER_PERMUTE, .axes = {2, 0, 1}},
    {LAYER_CONCATENATE, FROM(6, 6), .axis = 1},
    {LAYER_CONCATENATE, FROM(7, 7), .axis = 0},
    {LAYER_RESHAPE, .output = {1, 1, 828}, .rank = 1},
    {LAYER_DENSE, .units = 3, .activation = ACTIVATION_SIGMOID},
};

static const struct layer two_inputs[] = {
    {LAYER_INPUT, "picture", .output = {4, 3, 2}, .rank = 3},
    {LAYER_INPUT, "extra", .output = {1, 1, 5}, .rank = 1, .first_value = 24},
    {LAYER_CONV, FROM(1), .units = 2, WINDOW(2, 2), .frozen = true},
    {LAYER_CONV, .units = 4, WINDOW(2, 1), RELU},
    {NORM, .frozen = true},
    {.kind = LAYER_FLATTEN},
    {LAYER_CONCATENATE, FROM(6, 2), .axis = 2},
    {LAYER_DENSE, .units = 7, .no_bias = true},
    {NORM, .no_bias = true},
    {LAYER_DENSE, .units = 5, .frozen = true},
    {LAYER_DENSE, .units = 1, .activation = ACTIVATION_SIGMOID},
};

static const struct layer activations[] = {
    {LAYER_DENSE, .units = 19},
    {LAYER_RESCALE, .scale = 6},
    {FROM(2), ACTIVATE(RELU)},
    {FROM(2), ACTIVATE(SOFTMAX)},
    {FROM(2), ACTIVATE(SIGMOID)},
    {FROM(2), ACTIVATE(TANH)},
    {FROM(2), ACTIVATE(RELU6)},
    {FROM(2), ACTIVATE(LEAKY_RELU), .alpha = 0.3F},
    {FROM(2), ACTIVATE(ELU), .alpha = 0.7F},
    {FROM(2), ACTIVATE(SELU)},
    {FROM(2), ACTIVATE(GELU)},
    {FROM(2), ACTIVATE(SILU)},
    {FROM(2), ACTIVATE(SOFTPLUS)},
    {FROM(2), ACTIVATE(SOFTSIGN)},
    {FROM(2), ACTIVATE(HARD_SIGMOID)},
    {FROM(2), ACTIVATE(HARD_SILU)},
    {FROM(1), ACTIVATE(EXPONENTIAL)},
    {LAYER_CONCATENATE, FROM(3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17), .axis = 2},
    {LAYER_RESCALE, .scale = 0.1F},
    {LAYER_DENSE, .units = 2},
};

static const struct layer no_dense[] = {
    {LAYER_CONV, .units = 3, WINDOW(2, 2), .padding = {0, 1, 0, 1}},
    {ACTIVATE(SOFTMAX)},
    {LAYER_CONV, .units = 2, SAME_3},
    {ACTIVATE(TANH)},
};

static const struct layer softmax_head[] = {{LAYER_DENSE, .units = 4, SOFTMAX}};
static const struct layer linear_head[] = {{LAYER_DENSE, .units = 4}};
static const struct layer relu_head[] = {{LAYER_DENSE, .units = 4, RELU}};

const struct trial_spec graph_specs[] = {
    {"cifar", {6, 7, 3}, 4, 5, GRAPH(cifar), .has_targets = true},
    {"residual", {6, 7, 2}, 3, 3, GRAPH(residual)},
    {"branches", {5, 6, 2}, 3, 4, GRAPH(branches), LOSS_BINARY_CROSS_ENTROPY, true},
    {"two inputs", {1, 1, 29}, 2, 9, GRAPH(two_inputs), .loss = LOSS_BINARY_CROSS_ENTROPY},
    {"activations", {1, 1, 6}, 2, 4, GRAPH(activations), LOSS_SQUARED_ERROR, true},
    {"no dense", {3, 4, 1}, 2, 3, GRAPH(no_dense), LOSS_SQUARED_ERROR, true},
    {"squared softmax", {1, 1, 3}, 4, 3, GRAPH(softmax_head), .loss = LOSS_SQUARED_ERROR},
    {"binary softmax", {1, 1, 3}, 4, 3, GRAPH(softmax_head), LOSS_BINARY_CROSS_ENTROPY, true},
    {"logits", {1, 1, 3}, 4, 3, GRAPH(linear_head)},
    {"squared relu", {1, 1, 3}, 4, 3, GRAPH(relu_head), LOSS_SQUARED_ERROR, true},
};
const size_t graph_spec_count = COUNT_OF(graph_specs);
