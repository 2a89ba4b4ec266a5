#include "trainer/export/saved_model.h"

#include <stdio.h>

#include "common/format/wire.h"

/* Field numbers, from TensorFlow's .proto files. */
enum {
    SAVED_MODEL_SCHEMA_VERSION = 1,
    SAVED_MODEL_META_GRAPH = 2,
    META_GRAPH_INFO = 1,
    META_GRAPH_GRAPH = 2,
    META_GRAPH_SIGNATURE = 5,
    INFO_TAG = 4,
    GRAPH_NODE = 1,
    NODE_NAME = 1,
    NODE_OP = 2,
    NODE_INPUT = 3,
    NODE_ATTRIBUTE = 5,
    ATTRIBUTE_LIST = 1,
    ATTRIBUTE_STRING = 2,
    ATTRIBUTE_TYPE = 6,
    ATTRIBUTE_SHAPE = 7,
    ATTRIBUTE_TENSOR = 8,
    LIST_INTEGER = 3,
    TENSOR_TYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    SHAPE_DIMENSION = 2,
    DIMENSION_SIZE = 1,
    SIGNATURE_INPUT = 1,
    SIGNATURE_OUTPUT = 2,
    SIGNATURE_METHOD = 3,
    TENSOR_INFO_NAME = 1,
    TENSOR_INFO_TYPE = 2,
    TENSOR_INFO_SHAPE = 3,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

enum data_type {
    TYPE_FLOAT32 = 1,
    TYPE_INT32 = 3,
};

struct name {
    char text[64];
};

/* A chain of ops under construction. */
struct graph {
    struct bytes *out;
    const struct stage *stage;
    struct name last; /* the op that feeds the next one */
};

/* A map's entry whose value is a message, still open. */
struct entry {
    size_t whole, value;
};

static struct entry begin_entry(struct bytes *out, uint32_t field, const char *key)
{
    size_t whole = wire_begin(out, field);
    wire_put_string(out, ENTRY_KEY, key);
    return (struct entry){whole, wire_begin(out, ENTRY_VALUE)};
}

static void end_entry(struct bytes *out, struct entry entry)
{
    wire_end(out, entry.value);
    wire_end(out, entry.whole);
}

static void put_shape(struct bytes *out, uint32_t field, struct dimensions dimensions)
{
    size_t shape = wire_begin(out, field);
    for (size_t i = 0; i < dimensions.count; i++) {
        size_t dimension = wire_begin(out, SHAPE_DIMENSION);
        wire_put_varint(out, DIMENSION_SIZE, (uint64_t)(int64_t)dimensions.sizes[i]);
        wire_end(out, dimension);
    }
    wire_end(out, shape);
}

static void put_type(struct bytes *out, const char *key, enum data_type type)
{
    struct entry entry = begin_entry(out, NODE_ATTRIBUTE, key);
    wire_put_varint(out, ATTRIBUTE_TYPE, type);
    end_entry(out, entry);
}

static void put_text(struct bytes *out, const char *key, const char *text)
{
    struct entry entry = begin_entry(out, NODE_ATTRIBUTE, key);
    wire_put_string(out, ATTRIBUTE_STRING, text);
    end_entry(out, entry);
}

static void put_window(struct bytes *out, const char *key, size_t height, size_t width)
{
    const size_t sizes[] = {1, height, width, 1};
    struct entry entry = begin_entry(out, NODE_ATTRIBUTE, key);
    size_t list = wire_begin(out, ATTRIBUTE_LIST);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        wire_put_varint(out, LIST_INTEGER, sizes[i]);
    wire_end(out, list);
    end_entry(out, entry);
}

static size_t begin_node(struct bytes *out, const char *name, const char *op)
{
    size_t node = wire_begin(out, GRAPH_NODE);
    wire_put_string(out, NODE_NAME, name);
    wire_put_string(out, NODE_OP, op);
    return node;
}

static struct name name_in_stage(const struct graph *graph, const char *part)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s/%s", graph->stage->name, part);
    return name;
}

/* Both types take four bytes a value. */
static struct name add_constant(struct graph *graph, const char *part, enum data_type type,
                                struct dimensions dimensions, const void *values, size_t count)
{
    struct bytes *out = graph->out;
    struct name name = name_in_stage(graph, part);
    size_t node = begin_node(out, name.text, "Const");
    put_type(out, "dtype", type);
    struct entry entry = begin_entry(out, NODE_ATTRIBUTE, "value");
    size_t tensor = wire_begin(out, ATTRIBUTE_TENSOR);
    wire_put_varint(out, TENSOR_TYPE, type);
    put_shape(out, TENSOR_SHAPE, dimensions);
    wire_put_bytes(out, TENSOR_CONTENT, values, count * sizeof(float));
    wire_end(out, tensor);
    end_entry(out, entry);
    wire_end(out, node);
    return name;
}

static struct name add_weights(struct graph *graph, const char *part, const struct weights *weights)
{
    return add_constant(graph, part, TYPE_FLOAT32, weights->dimensions, weights->values,
                        weights->count);
}

/* Chains an op, with an optional second input. The caller adds attributes and ends the node. */
static size_t begin_op(struct graph *graph, const char *op, const struct name *operand)
{
    struct name name = name_in_stage(graph, op);
    size_t node = begin_node(graph->out, name.text, op);
    wire_put_string(graph->out, NODE_INPUT, graph->last.text);
    if (operand)
        wire_put_string(graph->out, NODE_INPUT, operand->text);
    put_type(graph->out, "T", TYPE_FLOAT32);
    graph->last = name;
    return node;
}

static void add_op(struct graph *graph, const char *op, const struct name *operand)
{
    wire_end(graph->out, begin_op(graph, op, operand));
}

static void add_conv(struct graph *graph)
{
    struct name kernel = add_weights(graph, "kernel", &graph->stage->kernel);
    size_t node = begin_op(graph, "Conv2D", &kernel);
    put_window(graph->out, "strides", 1, 1);
    put_text(graph->out, "padding", "VALID");
    wire_end(graph->out, node);
}

static void add_max_pool(struct graph *graph)
{
    const struct layer *layer = graph->stage->layer;
    size_t node = begin_op(graph, "MaxPool", NULL);
    put_window(graph->out, "ksize", layer->window_height, layer->window_width);
    put_window(graph->out, "strides", layer->window_height, layer->window_width);
    put_text(graph->out, "padding", "VALID");
    wire_end(graph->out, node);
}

static void add_reshape(struct graph *graph)
{
    const struct dimensions *to = &graph->stage->output;
    struct dimensions list = {1, {(int32_t)to->count}};
    struct name shape = add_constant(graph, "shape", TYPE_INT32, list, to->sizes, to->count);
    add_op(graph, "Reshape", &shape);
}

static void add_dense(struct graph *graph)
{
    struct name kernel = add_weights(graph, "kernel", &graph->stage->kernel);
    add_op(graph, "MatMul", &kernel);
}

/* Each adds what comes before the bias and the activation. */
static void (*const adders[STAGE_KINDS])(struct graph *graph) = {
    [STAGE_CONV] = add_conv,         [STAGE_MAX_POOL] = add_max_pool, [STAGE_FLATTEN] = add_reshape,
    [STAGE_UNFLATTEN] = add_reshape, [STAGE_DENSE] = add_dense,
};

static void add_stage(struct graph *graph, const struct stage *stage)
{
    graph->stage = stage;
    adders[stage->kind](graph);
    if (stage->bias.values) {
        struct name bias = add_weights(graph, "bias", &stage->bias);
        add_op(graph, "BiasAdd", &bias);
    }
    switch (stage->activation) {
    default:
        break;
    case ACTIVATION_RELU:
        add_op(graph, "Relu", NULL);
        break;
    case ACTIVATION_SOFTMAX:
        add_op(graph, "Softmax", NULL);
        break;
    }
}

static void put_graph(struct bytes *out, const struct outline *outline)
{
    size_t whole = wire_begin(out, META_GRAPH_GRAPH);
    size_t input = begin_node(out, OUTLINE_INPUT_NAME, "Placeholder");
    put_type(out, "dtype", TYPE_FLOAT32);
    struct entry shape = begin_entry(out, NODE_ATTRIBUTE, "shape");
    put_shape(out, ATTRIBUTE_SHAPE, outline->input);
    end_entry(out, shape);
    wire_end(out, input);

    struct graph graph = {.out = out, .last = {OUTLINE_INPUT_NAME}};
    for (size_t i = 0; i < outline->count; i++)
        add_stage(&graph, &outline->stages[i]);

    size_t output = begin_node(out, OUTLINE_OUTPUT_NAME, "Identity");
    wire_put_string(out, NODE_INPUT, graph.last.text);
    put_type(out, "T", TYPE_FLOAT32);
    wire_end(out, output);
    wire_end(out, whole);
}

static void put_tensor_info(struct bytes *out, uint32_t field, const char *node,
                            struct dimensions dimensions)
{
    struct name tensor;
    snprintf(tensor.text, sizeof tensor.text, "%s:0", node);
    struct entry entry = begin_entry(out, field, node);
    wire_put_string(out, TENSOR_INFO_NAME, tensor.text);
    wire_put_varint(out, TENSOR_INFO_TYPE, TYPE_FLOAT32);
    put_shape(out, TENSOR_INFO_SHAPE, dimensions);
    end_entry(out, entry);
}

static void put_signature(struct bytes *out, const struct outline *outline)
{
    const struct stage *last = &outline->stages[outline->count - 1];
    struct entry entry = begin_entry(out, META_GRAPH_SIGNATURE, "serving_default");
    put_tensor_info(out, SIGNATURE_INPUT, OUTLINE_INPUT_NAME, outline->input);
    put_tensor_info(out, SIGNATURE_OUTPUT, OUTLINE_OUTPUT_NAME, last->output);
    wire_put_string(out, SIGNATURE_METHOD, "tensorflow/serving/predict");
    end_entry(out, entry);
}

enum status saved_model_write(const struct outline *outline, struct output_file *file,
                              struct error *err)
{
    struct bytes out = {0};
    wire_put_varint(&out, SAVED_MODEL_SCHEMA_VERSION, 1);
    size_t meta_graph = wire_begin(&out, SAVED_MODEL_META_GRAPH);
    size_t info = wire_begin(&out, META_GRAPH_INFO);
    wire_put_string(&out, INFO_TAG, "serve");
    wire_end(&out, info);
    put_graph(&out, outline);
    put_signature(&out, outline);
    wire_end(&out, meta_graph);

    ASSERT(out.size <= INT32_MAX);
    enum status st = output_file_write(file, out.data, out.size, err);
    bytes_free(&out);
    return st;
}
