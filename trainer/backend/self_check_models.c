#include "common/base/alloc.h"
#include "trainer/backend/self_check.h"
#include "trainer/model/layer_list.h"

#define WINDOW(side, stride)                                                                       \
    .window_height = (side), .window_width = (side), .stride_height = (stride),                    \
    .stride_width = (stride)

static const struct layer graph[] = {
    {LAYER_INPUT, .output = {6, 5, 2}, .rank = 3, .first_value = 4},
    {LAYER_CONV, .units = 4, WINDOW(3, 1), .padding = {1, 1, 1, 1}, .no_bias = true},
    {LAYER_BATCH_NORM, .momentum = 0.9F, .epsilon = 1e-3F, .activation = ACTIVATION_RELU},
    {LAYER_CONV, .units = 4, WINDOW(3, 2), .padding = {0, 1, 1, 1}},
    {LAYER_MAX_POOL, .sources = {3}, .source_count = 1, WINDOW(3, 2), .padding = {0, 1, 1, 1}},
    {LAYER_CONV, .sources = {3}, .source_count = 1, .units = 4, WINDOW(1, 2)},
    {LAYER_ADD, .sources = {4, 5, 6}, .source_count = 3},
    {LAYER_PAD, .padding = {1, 0, 0, 1}},
    {LAYER_DEPTHWISE, .units = 2, WINDOW(2, 1)},
    {LAYER_ACTIVATION, .activation = ACTIVATION_TANH},
    {LAYER_CONCATENATE, .sources = {7, 10}, .source_count = 2, .axis = 2},
    {LAYER_AVERAGE_POOL, WINDOW(2, 1)},
    {LAYER_PERMUTE, .axes = {2, 0, 1}},
    {LAYER_RESCALE, .scale = 0.5F, .offset = -0.25F},
    {LAYER_DROPOUT, .rate = 0.25F},
    {.kind = LAYER_FLATTEN},
    {LAYER_DENSE, .units = 3, .activation = ACTIVATION_SIGMOID},
};

void self_check_small_model(size_t which, struct model *model)
{
    struct error err;
    if (which == 0) {
        ASSERT(layer_list_parse(
                   "conv:6:3x2,pool:2,conv:5:2,conv:4:2x1:linear,pool:1x2,flatten,dense:9",
                   (struct shape){12, 13, 3}, 4, model, &err) == STATUS_OK);
        return;
    }
    *model = (struct model){.input = {1, 1, 64}, .input_rank = 1};
    for (size_t i = 0; i < COUNT_OF(graph); i++)
        ASSERT(model_add(model, graph[i], &err) == STATUS_OK);
    ASSERT(model_finish(model, LOSS_BINARY_CROSS_ENTROPY, &err) == STATUS_OK);
}
