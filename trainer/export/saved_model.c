#include "trainer/export/saved_model.h"

#include <stdio.h>

#include "common/format/wire.h"
#include "trainer/export/graph_def.h"
#include "trainer/export/saved_graph.h"

/* Field numbers, from TensorFlow's .proto files. */
enum {
    SAVED_MODEL_SCHEMA_VERSION = 1,
    SAVED_MODEL_META_GRAPH = 2,
    META_GRAPH_INFO = 1,
    META_GRAPH_GRAPH = 2,
    META_GRAPH_SIGNATURE = 5,
    INFO_TAG = 4,
    SIGNATURE_INPUT = 1,
    SIGNATURE_OUTPUT = 2,
    SIGNATURE_METHOD = 3,
    TENSOR_INFO_NAME = 1,
    TENSOR_INFO_TYPE = 2,
    TENSOR_INFO_SHAPE = 3,
};

static void put_tensor_info(struct bytes *out, uint32_t field, const char *name, const char *node,
                            const struct export_layer *exported)
{
    char tensor[64];
    snprintf(tensor, sizeof tensor, "%s:0", node);
    struct graph_def_entry entry = graph_def_begin_entry(out, field, name);
    wire_put_string(out, TENSOR_INFO_NAME, tensor);
    wire_put_varint(out, TENSOR_INFO_TYPE, DTYPE_FLOAT32);
    graph_def_put_shape(out, TENSOR_INFO_SHAPE, export_layer_dimensions(exported));
    graph_def_end_entry(out, entry);
}

static void put_signature(struct bytes *out, const struct export_graph *export_graph)
{
    struct graph_def_entry entry =
        graph_def_begin_entry(out, META_GRAPH_SIGNATURE, "serving_default");
    for (size_t i = 0; i < export_graph->input_count; i++) {
        const struct export_layer *input = &export_graph->layers[i];
        put_tensor_info(out, SIGNATURE_INPUT, input->name, input->key, input);
    }
    put_tensor_info(out, SIGNATURE_OUTPUT, export_graph->output_name, export_graph->output_name,
                    &export_graph->layers[export_graph->count - 1]);
    wire_put_string(out, SIGNATURE_METHOD, "tensorflow/serving/predict");
    graph_def_end_entry(out, entry);
}

enum status saved_model_write(const struct export_graph *export_graph, struct output_file *file,
                              struct error *err)
{
    struct bytes out = {0};
    wire_put_varint(&out, SAVED_MODEL_SCHEMA_VERSION, 1);
    size_t meta_graph = wire_begin(&out, SAVED_MODEL_META_GRAPH);
    size_t info = wire_begin(&out, META_GRAPH_INFO);
    wire_put_string(&out, INFO_TAG, "serve");
    wire_end(&out, info);
    size_t graph = wire_begin(&out, META_GRAPH_GRAPH);
    saved_graph_put(&out, export_graph);
    wire_end(&out, graph);
    put_signature(&out, export_graph);
    wire_end(&out, meta_graph);

    ASSERT(out.size <= INT32_MAX);
    enum status st = output_file_write(file, out.data, out.size, err);
    bytes_free(&out);
    return st;
}
