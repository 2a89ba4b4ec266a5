#include "trainer/export/keras_file.h"

#include <jansson.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/version.h"
#include "trainer/export/keras_weights.h"
#include "trainer/export/packer.h"

static const char *activation_name(enum activation activation)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return "relu";
    case ACTIVATION_SOFTMAX:
        return "softmax";
    default:
        break;
    }
    return "linear";
}

static json_t *shape_from(struct dimensions dimensions, size_t first)
{
    json_t *shape = json_array();
    for (size_t i = first; i < dimensions.count; i++) {
        int32_t size = dimensions.sizes[i];
        json_array_append_new(shape, size == ANY_BATCH ? json_null() : json_integer(size));
    }
    return shape;
}

static json_t *window_of(const struct layer *layer)
{
    return json_pack("[i,i]", (int)layer->window_height, (int)layer->window_width);
}

/* The data format and the type are spelt out, as a user's keras.json can change their defaults. */
static json_t *configure_conv(const struct stage *stage)
{
    return json_pack("{s:i, s:o, s:s, s:s}", "filters", (int)stage->layer->units, "kernel_size",
                     window_of(stage->layer), "activation", activation_name(stage->activation),
                     "data_format", "channels_last");
}

static json_t *configure_max_pool(const struct stage *stage)
{
    return json_pack("{s:o, s:o, s:s}", "pool_size", window_of(stage->layer), "strides",
                     window_of(stage->layer), "data_format", "channels_last");
}

static json_t *configure_flatten(const struct stage *stage)
{
    (void)stage;
    return json_pack("{s:s}", "data_format", "channels_last");
}

static json_t *configure_unflatten(const struct stage *stage)
{
    return json_pack("{s:o}", "target_shape", shape_from(stage->output, 1));
}

static json_t *configure_dense(const struct stage *stage)
{
    return json_pack("{s:i, s:s}", "units", (int)stage->layer->units, "activation",
                     activation_name(stage->activation));
}

static const struct {
    const char *name;
    json_t *(*configure)(const struct stage *stage);
} classes[STAGE_KINDS] = {
    [STAGE_CONV] = {"Conv2D", configure_conv},
    [STAGE_MAX_POOL] = {"MaxPooling2D", configure_max_pool},
    [STAGE_FLATTEN] = {"Flatten", configure_flatten},
    [STAGE_UNFLATTEN] = {"Reshape", configure_unflatten},
    [STAGE_DENSE] = {"Dense", configure_dense},
};

static json_t *describe(const char *module, const char *class, const char *name, json_t *config)
{
    json_object_set_new(config, "name", json_string(name));
    json_object_set_new(config, "dtype", json_string("float32"));
    json_t *object = json_pack("{s:s, s:s, s:o, s:n}", "module", module, "class_name", class,
                               "config", config, "registered_name");
    ASSERT(object);
    return object;
}

static json_t *describe_model(const struct outline *outline)
{
    json_t *input = json_pack("{s:o}", "batch_shape", shape_from(outline->input, 0));
    json_t *layers =
        json_pack("[o]", describe("keras.layers", "InputLayer", OUTLINE_INPUT_NAME, input));
    for (size_t i = 0; i < outline->count; i++) {
        const struct stage *stage = &outline->stages[i];
        json_array_append_new(layers, describe("keras.layers", classes[stage->kind].name,
                                               stage->name, classes[stage->kind].configure(stage)));
    }
    json_t *model =
        describe("keras", "Sequential", "millrace", json_pack("{s:o}", "layers", layers));
    json_object_set_new(model, "build_config",
                        json_pack("{s:o}", "input_shape", shape_from(outline->input, 0)));
    return model;
}

static void pack(struct packer *packer, const char *name, const void *data, size_t size)
{
    packer_begin(packer, name, size);
    packer_write(packer, data, size);
}

static void pack_json(struct packer *packer, const char *name, json_t *taken)
{
    char *text = json_dumps(taken, 0);
    ASSERT(text);
    pack(packer, name, text, strlen(text));
    free(text);
    json_decref(taken);
}

enum status keras_file_write(const struct outline *outline, struct output_file *file,
                             struct error *err)
{
    struct bytes weights = {0};
    enum status st = keras_weights_encode(outline, &weights, err);
    if (st == STATUS_OK) {
        struct packer *packer = packer_start(PACKER_ZIP, file);
        pack_json(packer, "metadata.json",
                  json_pack("{s:s, s:s}", "keras_version", "3.0.0", "millrace_version",
                            MILLRACE_VERSION));
        pack_json(packer, "config.json", describe_model(outline));
        pack(packer, "model.weights.h5", weights.data, weights.size);
        st = packer_finish(packer, err);
    } else {
        error_prefix(err, "write %s", output_file_path(file));
    }
    bytes_free(&weights);
    return st;
}
