#include "trainer/export/outline.h"

#include <stdio.h>

#include "common/base/alloc.h"

enum form {
    FORM_ANY,
    FORM_IMAGE,
    FORM_VECTOR,
};

/* Keras finds a layer's weights under its class's name in snake case, so these are not free. */
static const struct {
    const char *name;
    enum form takes, gives;
} kinds[STAGE_KINDS] = {
    [STAGE_CONV] = {"conv2d", FORM_IMAGE, FORM_IMAGE},
    [STAGE_MAX_POOL] = {"max_pooling2d", FORM_IMAGE, FORM_IMAGE},
    [STAGE_FLATTEN] = {"flatten", FORM_ANY, FORM_VECTOR},
    [STAGE_UNFLATTEN] = {"reshape", FORM_VECTOR, FORM_IMAGE},
    [STAGE_DENSE] = {"dense", FORM_VECTOR, FORM_VECTOR},
};

/* A switch, so that the compiler names a kind of layer that is left out. */
static enum stage_kind kind_of(const struct layer *layer)
{
    switch (layer->kind) {
    case LAYER_CONV:
        return STAGE_CONV;
    case LAYER_MAX_POOL:
        return STAGE_MAX_POOL;
    case LAYER_FLATTEN:
        return STAGE_FLATTEN;
    default:
        break;
    }
    return STAGE_DENSE;
}

static struct dimensions batch_of(struct shape shape, enum form form)
{
    if (form == FORM_VECTOR)
        return (struct dimensions){2, {ANY_BATCH, (int32_t)shape_size(shape)}};
    return (struct dimensions){
        4, {ANY_BATCH, (int32_t)shape.height, (int32_t)shape.width, (int32_t)shape.channels}};
}

static struct stage *add_stage(struct outline *outline, enum stage_kind kind, struct shape output)
{
    unsigned earlier = 0;
    for (size_t i = 0; i < outline->count; i++)
        earlier += outline->stages[i].kind == kind;

    struct stage *stage = &outline->stages[outline->count++];
    *stage = (struct stage){.kind = kind, .output = batch_of(output, kinds[kind].gives)};
    if (earlier)
        snprintf(stage->name, sizeof stage->name, "%s_%u", kinds[kind].name, earlier);
    else
        snprintf(stage->name, sizeof stage->name, "%s", kinds[kind].name);
    return stage;
}

static void lend_weights(struct stage *stage, const float *parameters)
{
    const struct layer *layer = stage->layer;
    int32_t height = (int32_t)layer->window_height, width = (int32_t)layer->window_width;
    int32_t in = (int32_t)layer->input.channels, out = (int32_t)layer->units;
    struct dimensions kernel = kinds[stage->kind].takes == FORM_IMAGE
                                   ? (struct dimensions){4, {height, width, in, out}}
                                   : (struct dimensions){2, {in, out}};
    stage->kernel = (struct weights){kernel, parameters + layer->kernel.first, layer->kernel.count};
    stage->bias = (struct weights){{1, {out}}, parameters + layer->bias.first, layer->bias.count};
}

struct outline *outline_create(const struct model *model, const float *parameters)
{
    struct outline *outline = ALLOC(struct outline);
    outline->input = batch_of(model->input, FORM_IMAGE);
    enum form form = FORM_IMAGE;
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        enum stage_kind kind = kind_of(layer);
        if (kinds[kind].takes != FORM_ANY && kinds[kind].takes != form)
            add_stage(outline, form == FORM_IMAGE ? STAGE_FLATTEN : STAGE_UNFLATTEN, layer->input);

        struct stage *stage = add_stage(outline, kind, layer->output);
        stage->layer = layer;
        stage->activation = layer->activation;
        if (layer->kernel.count > 0)
            lend_weights(stage, parameters);
        form = kinds[kind].gives;
    }
    return outline;
}
