#include "trainer/export/graph_def.h"

#include "common/base/alloc.h"
#include "common/format/wire.h"

/* Field numbers, from TensorFlow's .proto files. */
enum {
    GRAPH_NODE = 1,
    NODE_NAME = 1,
    NODE_OP = 2,
    NODE_INPUT = 3,
    NODE_ATTRIBUTE = 5,
    ATTRIBUTE_LIST = 1,
    ATTRIBUTE_STRING = 2,
    ATTRIBUTE_INTEGER = 3,
    ATTRIBUTE_FLOAT = 4,
    ATTRIBUTE_TYPE = 6,
    ATTRIBUTE_SHAPE = 7,
    ATTRIBUTE_TENSOR = 8,
    LIST_INTEGER = 3,
    TENSOR_TYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

struct graph_def_entry graph_def_begin_entry(struct bytes *out, uint32_t field, const char *key)
{
    size_t whole = wire_begin(out, field);
    wire_put_string(out, ENTRY_KEY, key);
    return (struct graph_def_entry){whole, wire_begin(out, ENTRY_VALUE)};
}

void graph_def_end_entry(struct bytes *out, struct graph_def_entry entry)
{
    wire_end(out, entry.value);
    wire_end(out, entry.whole);
}

void graph_def_put_shape(struct bytes *out, uint32_t field, struct dimensions dimensions)
{
    int64_t sizes[DIMENSIONS_MAX];
    for (size_t i = 0; i < dimensions.count; i++)
        sizes[i] = dimensions.sizes[i];
    wire_put_shape(out, field, sizes, dimensions.count);
}

size_t graph_def_begin_node(struct bytes *out, const char *name, const char *op)
{
    size_t node = wire_begin(out, GRAPH_NODE);
    wire_put_string(out, NODE_NAME, name);
    wire_put_string(out, NODE_OP, op);
    return node;
}

void graph_def_put_input(struct bytes *out, const char *name)
{
    wire_put_string(out, NODE_INPUT, name);
}

void graph_def_set_type(struct bytes *out, const char *key, enum dtype type)
{
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, key);
    wire_put_varint(out, ATTRIBUTE_TYPE, type);
    graph_def_end_entry(out, entry);
}

void graph_def_set_text(struct bytes *out, const char *key, const char *text)
{
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, key);
    wire_put_string(out, ATTRIBUTE_STRING, text);
    graph_def_end_entry(out, entry);
}

void graph_def_set_integer(struct bytes *out, const char *key, size_t value)
{
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, key);
    wire_put_varint(out, ATTRIBUTE_INTEGER, value);
    graph_def_end_entry(out, entry);
}

void graph_def_set_float(struct bytes *out, const char *key, float value)
{
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, key);
    wire_put_float(out, ATTRIBUTE_FLOAT, value);
    graph_def_end_entry(out, entry);
}

void graph_def_set_window(struct bytes *out, const char *key, size_t height, size_t width)
{
    const size_t sizes[] = {1, height, width, 1};
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, key);
    size_t list = wire_begin(out, ATTRIBUTE_LIST);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        wire_put_varint(out, LIST_INTEGER, sizes[i]);
    wire_end(out, list);
    graph_def_end_entry(out, entry);
}

void graph_def_add_placeholder(struct bytes *out, const char *name, struct dimensions dimensions)
{
    size_t node = graph_def_begin_node(out, name, "Placeholder");
    graph_def_set_type(out, "dtype", DTYPE_FLOAT32);
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, "shape");
    graph_def_put_shape(out, ATTRIBUTE_SHAPE, dimensions);
    graph_def_end_entry(out, entry);
    wire_end(out, node);
}

void graph_def_add_constant(struct bytes *out, const char *name, enum dtype type,
                            struct dimensions dimensions, const void *values)
{
    size_t size = sizeof(float);
    for (size_t i = 0; i < dimensions.count; i++)
        size *= (size_t)dimensions.sizes[i];

    size_t node = graph_def_begin_node(out, name, "Const");
    graph_def_set_type(out, "dtype", type);
    struct graph_def_entry entry = graph_def_begin_entry(out, NODE_ATTRIBUTE, "value");
    size_t tensor = wire_begin(out, ATTRIBUTE_TENSOR);
    wire_put_varint(out, TENSOR_TYPE, type);
    graph_def_put_shape(out, TENSOR_SHAPE, dimensions);
    wire_put_bytes(out, TENSOR_CONTENT, values, size);
    wire_end(out, tensor);
    graph_def_end_entry(out, entry);
    wire_end(out, node);
}
