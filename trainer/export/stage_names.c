#include "trainer/export/stage_names.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#define LONE_INPUT_NAME "image"

struct stage_class stage_class(const struct stage *stage)
{
    static const struct stage_class classes[] = {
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
    const struct layer *layer = &stage->layer;
    if (layer->activation == ACTIVATION_LEAKY_RELU)
        return (struct stage_class){"LeakyReLU", "leaky_re_lu"};
    if (layer->activation == ACTIVATION_ELU)
        return (struct stage_class){"ELU", "elu"};
    return classes[layer->kind];
}

static void number(char *to, size_t size, const char *stem, size_t earlier)
{
    if (earlier)
        snprintf(to, size, "%s_%u", stem, (unsigned)earlier);
    else
        snprintf(to, size, "%s", stem);
}

void stage_names_key(const struct stage *stage, size_t earlier, char *key, size_t size)
{
    number(key, size, stage_class(stage).key, earlier);
}

static void assign_keys(struct export_graph *export_graph)
{
    for (size_t i = 0; i < export_graph->count; i++) {
        struct stage *stage = &export_graph->stages[i];
        size_t earlier = 0;
        for (const struct stage *other = export_graph->stages; other < stage; other++)
            earlier += strcmp(stage_class(other).key, stage_class(stage).key) == 0;
        stage_names_key(stage, earlier, stage->key, sizeof stage->key);
    }
    struct stage *first = &export_graph->stages[0];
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

static void claim_name(json_t *taken, struct stage *stage, const char *stem)
{
    size_t earlier = 0;
    do
        number(stage->name, sizeof stage->name, stem, earlier++);
    while (json_object_get(taken, stage->name));
    json_object_set_new(taken, stage->name, json_true());
}

/* Names that need no change are claimed first, so that none of them is lost to one of ours. */
void stage_names_assign(struct export_graph *export_graph)
{
    assign_keys(export_graph);
    json_t *taken = json_object();
    struct stage *end = export_graph->stages + export_graph->count;
    for (struct stage *stage = export_graph->stages; stage < end; stage++) {
        make_fit(stage->layer.name);
        if (stage->layer.name[0] && !json_object_get(taken, stage->layer.name))
            claim_name(taken, stage, stage->layer.name);
    }
    for (struct stage *stage = export_graph->stages; stage < end; stage++)
        if (!stage->name[0])
            claim_name(taken, stage, stage->layer.name[0] ? stage->layer.name : stage->key);
    json_decref(taken);
}
