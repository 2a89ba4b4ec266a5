#include "trainer/export/keras_file.h"

#include <jansson.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/version.h"
#include "trainer/export/archive_writer.h"
#include "trainer/export/keras_layers.h"
#include "trainer/export/keras_weights.h"
#include "trainer/export/layer_names.h"

#define MODEL_NAME "millrace"

static json_t *describe(const char *module, const char *class, const char *name, json_t *config)
{
    json_object_set_new(config, "name", json_string(name));
    json_object_set_new(config, "dtype", json_string("float32"));
    json_t *object = json_pack("{s:s, s:s, s:o, s:n}", "module", module, "class_name", class,
                               "config", config, "registered_name");
    ASSERT(object);
    return object;
}

static json_t *describe_layer(const struct export_layer *exported)
{
    return describe("keras.layers", layer_class(exported).name, exported->name,
                    keras_layers_configure(exported));
}

static json_t *describe_sequential(const struct export_graph *export_graph)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < export_graph->count; i++)
        json_array_append_new(layers, describe_layer(&export_graph->layers[i]));
    json_t *model =
        describe("keras", "Sequential", MODEL_NAME, json_pack("{s:o}", "layers", layers));
    json_object_set_new(
        model, "build_config",
        json_pack("{s:o}", "input_shape", keras_layers_shape(export_graph->layers, 0)));
    return model;
}

/* The first output of its first call. */
static json_t *refer_to(const struct export_layer *exported)
{
    return json_pack("[s,i,i]", exported->name, 0, 0);
}

static json_t *describe_tensor(const struct export_layer *exported)
{
    return json_pack("{s:s, s:{s:o, s:s, s:o}}", "class_name", "__keras_tensor__", "config",
                     "shape", keras_layers_shape(exported, 0), "dtype", "float32", "keras_history",
                     refer_to(exported));
}

static json_t *describe_calls(const struct export_graph *export_graph, const struct layer *layer)
{
    if (layer->source_count == 0)
        return json_array();
    json_t *tensors = json_array();
    for (size_t i = 0; i < layer->source_count; i++)
        json_array_append_new(tensors, describe_tensor(&export_graph->layers[layer->sources[i]]));
    json_t *arguments = layer->source_count == 1 ? tensors : json_pack("[o]", tensors);
    return json_pack("[{s:o, s:{}}]", "args", arguments, "kwargs");
}

/* Keras would expect to be called with a list of one, if it were given one here. */
static json_t *refer_to_inputs(const struct export_graph *export_graph)
{
    if (export_graph->input_count == 1)
        return refer_to(export_graph->layers);
    json_t *inputs = json_array();
    for (size_t i = 0; i < export_graph->input_count; i++)
        json_array_append_new(inputs, refer_to(&export_graph->layers[i]));
    return inputs;
}

static json_t *describe_functional(const struct export_graph *export_graph)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < export_graph->count; i++) {
        const struct export_layer *exported = &export_graph->layers[i];
        json_t *layer = describe_layer(exported);
        json_object_set_new(layer, "name", json_string(exported->name));
        json_object_set_new(layer, "inbound_nodes", describe_calls(export_graph, &exported->layer));
        json_array_append_new(layers, layer);
    }
    json_t *config = json_pack("{s:o, s:o, s:o}", "layers", layers, "input_layers",
                               refer_to_inputs(export_graph), "output_layers",
                               refer_to(&export_graph->layers[export_graph->count - 1]));
    json_object_set_new(config, "name", json_string(MODEL_NAME));
    return json_pack("{s:s, s:s, s:o, s:s}", "module", "keras.src.models.functional", "class_name",
                     "Functional", "config", config, "registered_name", "Functional");
}

static json_t *describe_model(const struct export_graph *export_graph)
{
    for (size_t i = 1; i < export_graph->count; i++) {
        const struct layer *layer = &export_graph->layers[i].layer;
        if (layer->source_count != 1 || layer->sources[0] != i - 1)
            return describe_functional(export_graph);
    }
    return describe_sequential(export_graph);
}

static void pack(struct archive_writer *writer, const char *name, const void *data, size_t size)
{
    archive_writer_begin(writer, name, size);
    archive_writer_write(writer, data, size);
}

static void pack_json(struct archive_writer *writer, const char *name, json_t *taken)
{
    char *text = json_dumps(taken, 0);
    ASSERT(text);
    pack(writer, name, text, strlen(text));
    free(text);
    json_decref(taken);
}

enum status keras_file_write(const struct export_graph *export_graph, struct output_file *file,
                             struct error *err)
{
    struct bytes weights = {0};
    enum status st = keras_weights_encode(export_graph, &weights, err);
    if (st == STATUS_OK) {
        struct archive_writer *writer = archive_writer_start(ARCHIVE_WRITER_ZIP, file);
        pack_json(writer, "metadata.json",
                  json_pack("{s:s, s:s}", "keras_version", "3.0.0", "millrace_version",
                            MILLRACE_VERSION));
        pack_json(writer, "config.json", describe_model(export_graph));
        pack(writer, "model.weights.h5", weights.data, weights.size);
        st = archive_writer_finish(writer, err);
    } else {
        error_prefix(err, "write %s", output_file_path(file));
    }
    bytes_free(&weights);
    return st;
}
