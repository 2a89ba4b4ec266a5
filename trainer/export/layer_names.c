#include "trainer/export/layer_names.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#define LONE_INPUT_NAME "image"

struct layer_class layer_class(const struct export_layer *exported)
{
    static const struct layer_class classes[] = {
        [LAYER_CONV] = {"Conv2D", "conv2d"},
        [LAYER_MAX_POOL] = {"MaxPooling2D", "max_pooling2d"},
        [LAYER_FLATTEN] = {"Flatten", "flatten"},
        [LAYER_DENSE] = {"Dense", "dense"},
        [LAYER_DEPTHWISE] = {"DepthwiseConv2D", "depthwise_conv2d"},
        [LAYER_AVERAGE_POOL] = {"AveragePooling2D", "average_pooling2d"},
        [LAYER_PAD] = {"ZeroPadding2D", "zero_padding2d"},
        [LAYER_RESHAPE] = {"Reshape", "reshape"},
        [LAYER_PERMUTE] = {"Permute", "permute"},
        [LAYER_DROPOUT] = {"Dropout", "dropout"},
        [LAYER_BATCH_NORM] = {"BatchNormalization", "batch_normalization"},
        [LAYER_ADD] = {"Add", "add"},
        [LAYER_CONCATENATE] = {"Concatenate", "concatenate"},
        [LAYER_RESCALE] = {"Rescaling", "rescaling"},
        [LAYER_ACTIVATION] = {"Activation", "activation"},
        [LAYER_INPUT] = {"InputLayer", "input_layer"},
    };
    const struct layer *layer = &exported->layer;
    if (layer->activation == ACTIVATION_LEAKY_RELU)
        return (struct layer_class){"LeakyReLU", "leaky_re_lu"};
    if (layer->activation == ACTIVATION_ELU)
        return (struct layer_class){"ELU", "elu"};
    return classes[layer->kind];
}

static void number(char *to, size_t size, const char *stem, size_t earlier)
{
    if (earlier)
        snprintf(to, size, "%s_%u", stem, (unsigned)earlier);
    else
        snprintf(to, size, "%s", stem);
}

void layer_names_key(const struct export_layer *exported, size_t earlier, char *key, size_t size)
{
    number(key, size, layer_class(exported).key, earlier);
}

static void assign_keys(struct export_graph *export_graph)
{
    for (size_t i = 0; i < export_graph->count; i++) {
        struct export_layer *exported = &export_graph->layers[i];
        size_t earlier = 0;
        for (const struct export_layer *other = export_graph->layers; other < exported; other++)
            earlier += strcmp(layer_class(other).key, layer_class(exported).key) == 0;
        layer_names_key(exported, earlier, exported->key, sizeof exported->key);
    }
    struct export_layer *first = &export_graph->layers[0];
    if (export_graph->input_count == 1 && !first->layer.name[0])
        snprintf(first->key, sizeof first->key, LONE_INPUT_NAME);
}

/* Keras 3 allows no slash in a name, and JSON nothing but UTF-8. */
static void make_fit(char *name)
{
    json_t *text = json_string(name);
    for (char *c = name; *c; c++)
        if (*c == '/' || (!text && *c & 0x80))
            *c = '_';
    json_decref(text);
}

static void claim_name(json_t *taken, struct export_layer *exported, const char *stem)
{
    size_t earlier = 0;
    do
        number(exported->name, sizeof exported->name, stem, earlier++);
    while (json_object_get(taken, exported->name));
    json_object_set_new(taken, exported->name, json_true());
}

/* Names that need no change are claimed first, so that none of them is lost to one of ours. */
void layer_names_assign(struct export_graph *export_graph)
{
    assign_keys(export_graph);
    json_t *taken = json_object();
    struct export_layer *end = export_graph->layers + export_graph->count;
    for (struct export_layer *exported = export_graph->layers; exported < end; exported++) {
        make_fit(exported->layer.name);
        if (exported->layer.name[0] && !json_object_get(taken, exported->layer.name))
            claim_name(taken, exported, exported->layer.name);
    }
    for (struct export_layer *exported = export_graph->layers; exported < end; exported++)
        if (!exported->name[0])
            claim_name(taken, exported,
                       exported->layer.name[0] ? exported->layer.name : exported->key);
    json_decref(taken);
}
