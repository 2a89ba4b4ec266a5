/* graph_words.h: shorthand for writing a test's layers. */
#pragma once

#include "common/base/alloc.h"
#include "tests/support/trial.h"

#define WINDOW(height, width) .window_height = (height), .window_width = (width)
#define STRIDE(height, width) .stride_height = (height), .stride_width = (width)
#define FROM(...) .sources = {__VA_ARGS__}, .source_count = COUNT_OF(((int[]){__VA_ARGS__}))
#define SAME_3 WINDOW(3, 3), .padding = {1, 1, 1, 1}
#define NORM .kind = LAYER_BATCH_NORM, .momentum = 0.9F, .epsilon = 1e-3F
#define RELU .activation = ACTIVATION_RELU
#define SOFTMAX .activation = ACTIVATION_SOFTMAX
#define ACTIVATE(name) .kind = LAYER_ACTIVATION, .activation = ACTIVATION_##name
#define GRAPH(list) .graph = (list), .graph_length = COUNT_OF(list)
