#include "tests/gpu/awkward_graphs.h"

#include "tests/support/backend_suite.h"
#include "tests/support/graph_words.h"

/* The padding at the far end adds a window, adds none, or is as wide as a window. Each convolution
 * but the last adds to the gradient of value 1. */
static const struct layer paddings[] = {
    {LAYER_CONV, .units = 2, WINDOW(1, 1)},
    {LAYER_CONV, FROM(1), .units = 3, WINDOW(3, 3), STRIDE(2, 2), .padding = {0, 1, 0, 1}},
    {LAYER_CONV, FROM(1), .units = 3, WINDOW(3, 4), STRIDE(2, 2), .padding = {1, 0, 1, 2}},
    {LAYER_CONV, FROM(1), .units = 3, WINDOW(1, 2), STRIDE(4, 4), .padding = {2, 2, 3, 1}},
    {LAYER_CONV, FROM(1), .units = 3, WINDOW(4, 4), STRIDE(2, 2), .padding = {2, 0, 2, 0}, RELU},
    {LAYER_ADD, FROM(2, 3, 4, 5)},
    {.kind = LAYER_FLATTEN},
    {LAYER_DENSE, .units = 3, SOFTMAX},
};

/* Every kind of layer adds to a gradient that a later one has begun. */
static const struct layer shared[] = {
    {LAYER_CONV, .units = 2, WINDOW(2, 2), RELU},
    {LAYER_MAX_POOL, FROM(1), WINDOW(1, 1), RELU},
    {LAYER_DEPTHWISE, FROM(1), .units = 1, SAME_3},
    {LAYER_DROPOUT, FROM(1), .rate = 0.5F, RELU},
    {LAYER_RESCALE, FROM(1), .scale = -2, .offset = 1, RELU},
    {LAYER_PERMUTE, FROM(1), .axes = {1, 0, 2}},
    {LAYER_PAD, FROM(1)},
    {LAYER_RESHAPE, FROM(1), .output = {4, 4, 2}},
    {LAYER_ADD, FROM(1)},
    {LAYER_ADD, FROM(2, 3, 4, 5, 6, 7, 8, 9, 1)},
    {LAYER_FLATTEN, RELU},
    {LAYER_DENSE, .units = 3},
    {LAYER_DENSE, FROM(11), .units = 3, RELU},
    {LAYER_ADD, FROM(12, 13), SOFTMAX},
};

/* A fused stem beside another reader of the input, a bias that follows an overlapping pool, and a
 * convolution that runs after a dense layer has been updated. */
static const struct layer fusions[] = {
    {LAYER_CONV, .units = 2, WINDOW(2, 2), RELU},
    {LAYER_MAX_POOL, WINDOW(2, 2)},
    {LAYER_CONV, FROM(0), .units = 2, SAME_3, RELU},
    {LAYER_MAX_POOL, WINDOW(3, 3), STRIDE(2, 2)},
    {LAYER_ADD, FROM(2, 4)},
    {.kind = LAYER_FLATTEN},
    {LAYER_DENSE, .units = 8},
    {LAYER_RESHAPE, .output = {2, 2, 2}, .rank = 3},
    {LAYER_CONV, .units = 3, WINDOW(1, 1)},
    {LAYER_MAX_POOL, WINDOW(2, 2)},
};

/* Enough rows for the statistics and a depthwise gradient to be summed in several levels. The
 * first layer has nothing to train, and its input's mean is far from 0. */
static const struct layer long_sums[] = {
    {LAYER_RESCALE, .scale = 1, .offset = 8},
    {NORM, .no_scale = true, .no_bias = true},
    {LAYER_DEPTHWISE, .units = 2, SAME_3, .no_bias = true},
    {NORM, RELU},
    {NORM, FROM(3), .frozen = true, RELU},
    {LAYER_ADD, FROM(4, 5)},
    {LAYER_DEPTHWISE, .units = 1, WINDOW(2, 2), STRIDE(3, 3), .frozen = true},
    {LAYER_AVERAGE_POOL, WINDOW(8, 8)},
};

static const struct trial_spec specs[] = {
    {"paddings", {6, 6, 1}, 3, 3, GRAPH(paddings)},
    {"shared", {5, 5, 1}, 3, 4, GRAPH(shared)},
    {"fusions", {13, 13, 1}, 3, 3, GRAPH(fusions), .has_targets = true},
    {"long sums", {23, 24, 1}, 2, 4, GRAPH(long_sums), LOSS_SQUARED_ERROR, true},
};

enum status awkward_graphs_check(backend_create_fn *create, struct error *err)
{
    return backend_suite_run_specs(specs, COUNT_OF(specs), create, 1, err);
}
