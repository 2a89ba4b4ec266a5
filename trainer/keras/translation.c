/* Our layers want their channels last. So each of Keras' tensors is held in some *layout*, named by
 * the axis that has been moved to the end, and is permuted only when a layer needs another. */
#include "trainer/keras/translation.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "trainer/model/layer_shape.h"

enum {
    CHANNELS_FIRST = 0,
    AS_IN_KERAS = SHAPE_AXES - 1,
};

/* For each layout, which of Keras' axes is the height, the width and the channels. */
static const size_t orders[SHAPE_AXES][SHAPE_AXES] = {{1, 2, 0}, {0, 2, 1}, {0, 1, 2}};

struct held {
    size_t value, layout;
    bool is_shared; /* some other call reads the value too */
};

struct result {
    struct held held;
    size_t copies[SHAPE_AXES]; /* its values in other layouts, or 0 */
};

struct builder {
    struct translation *translation;
    struct model *model;
    struct result *results;
    size_t at; /* the call in hand */
    struct error *err;
};

static size_t place_of(size_t axis, size_t layout)
{
    return orders[layout][0] == axis ? 0 : orders[layout][1] == axis ? 1 : 2;
}

static struct shape shape_of_sizes(const size_t *sizes, size_t rank)
{
    return (struct shape){rank > 2 ? sizes[rank - 3] : 1, rank > 1 ? sizes[rank - 2] : 1,
                          sizes[rank - 1]};
}

static size_t rank_of(const struct builder *builder, struct held held)
{
    return model_value_rank(builder->model, held.value);
}

/* Adds a layer that reads *held, unless it names its sources, and moves *held on to its output. */
static enum status emit(struct builder *builder, struct layer layer, struct held *held)
{
    if (layer.source_count == 0)
        layer.sources[layer.source_count++] = (uint16_t)held->value;
    if (model_add(builder->model, layer, builder->err) != STATUS_OK)
        return error_status(builder->err);
    held->value = builder->model->layer_count;
    held->is_shared = false;
    return STATUS_OK;
}

static enum status arrange(struct builder *builder, size_t layout, struct held *held)
{
    if (layout == held->layout)
        return STATUS_OK;
    struct shape in = model_value_shape(builder->model, held->value);
    struct layer layer = {.kind = LAYER_RESHAPE};
    size_t sizes[SHAPE_AXES], latest = 0;
    for (size_t i = 0; i < SHAPE_AXES; i++) {
        layer.axes[i] = place_of(orders[layout][i], held->layout);
        sizes[i] = shape_axis(in, layer.axes[i]);
        /* Moving an axis of size 1 moves no value. */
        if (sizes[i] > 1 && layer.axes[i] < latest)
            layer.kind = LAYER_PERMUTE;
        if (sizes[i] > 1)
            latest = layer.axes[i];
    }
    if (layer.kind == LAYER_RESHAPE)
        layer = (struct layer){LAYER_RESHAPE, .output = shape_of_sizes(sizes, SHAPE_AXES)};
    held->layout = layout;
    return emit(builder, layer, held);
}

static struct result *source_of(const struct builder *builder, size_t source)
{
    return &builder->results[builder->translation->graph.calls[builder->at].sources[source]];
}

static enum status fetch(struct builder *builder, size_t source, size_t layout, struct held *held)
{
    struct result *result = source_of(builder, source);
    *held = result->held;
    if (layout == held->layout)
        return STATUS_OK;
    if (!result->copies[layout]) {
        if (arrange(builder, layout, held) != STATUS_OK)
            return error_status(builder->err);
        result->copies[layout] = held->value;
    }
    *held = (struct held){result->copies[layout], layout, true};
    return STATUS_OK;
}

/* From Keras' count to that of a shape, whose first axes may be padding. */
static enum status find_axis(struct builder *builder, int axis, size_t rank, size_t *found)
{
    int from_end = axis < 0 ? -axis : (int)rank + 1 - axis;
    if (from_end < 1 || from_end > (int)rank)
        return error_set(builder->err, STATUS_INVALID,
                         "its axis is %d, and its input has %zu after the batch's", axis, rank);
    *found = SHAPE_AXES - (size_t)from_end;
    return STATUS_OK;
}

static enum status choose_layout(struct builder *builder, const struct layer_spec *spec,
                                 size_t *layout)
{
    struct held first = source_of(builder, 0)->held;
    size_t rank = rank_of(builder, first);
    *layout = first.layout;
    switch (spec->layer.kind) {
    case LAYER_CONV:
    case LAYER_DEPTHWISE:
    case LAYER_MAX_POOL:
    case LAYER_AVERAGE_POOL:
    case LAYER_PAD:
        if (rank != SHAPE_AXES)
            return error_set(builder->err, STATUS_INVALID,
                             "it needs 3 axes after the batch's, and its input has %zu", rank);
        *layout = spec->channels_first ? CHANNELS_FIRST : AS_IN_KERAS;
        break;
    case LAYER_FLATTEN: /* with channels first, Keras itself moves them last */
        *layout = spec->channels_first ? SHAPE_AXES - rank : AS_IN_KERAS;
        break;
    case LAYER_DENSE:
    case LAYER_RESHAPE:
        *layout = AS_IN_KERAS;
        break;
    case LAYER_BATCH_NORM:
        return find_axis(builder, spec->axis, rank, layout);
    default:
        break;
    }
    return STATUS_OK;
}

static enum status gather_sources(struct builder *builder, const struct layer_spec *spec,
                                  struct layer *layer, struct held *held)
{
    size_t count = builder->translation->graph.calls[builder->at].source_count, layout;
    if (count > 1 && layer->kind != LAYER_ADD && layer->kind != LAYER_CONCATENATE)
        return error_set(builder->err, STATUS_INVALID, "it takes one input, and has %zu", count);
    if (choose_layout(builder, spec, &layout) != STATUS_OK ||
        fetch(builder, 0, layout, held) != STATUS_OK)
        return error_status(builder->err);
    layer->sources[layer->source_count++] = (uint16_t)held->value;
    for (size_t i = 1; i < count; i++) {
        struct held other;
        if (rank_of(builder, source_of(builder, i)->held) != rank_of(builder, *held))
            return error_set(builder->err, STATUS_INVALID, "its inputs differ in their axes");
        if (fetch(builder, i, layout, &other) != STATUS_OK)
            return error_status(builder->err);
        layer->sources[layer->source_count++] = (uint16_t)other.value;
    }
    return STATUS_OK;
}

static struct shape reshaped(const struct layer_spec *spec, struct shape in)
{
    size_t sizes[SHAPE_AXES] = {0}, rest = shape_size(in);
    for (size_t i = 0; i < spec->rank; i++)
        rest /= spec->sizes[i] ? spec->sizes[i] : 1;
    for (size_t i = 0; i < spec->rank; i++)
        sizes[i] = spec->sizes[i] ? spec->sizes[i] : rest ? rest : 1;
    return shape_of_sizes(sizes, spec->rank);
}

/* Fills in what depends on the input. */
static enum status fit(struct builder *builder, const struct layer_spec *spec, struct layer *layer,
                       struct held *held)
{
    struct shape in = model_value_shape(builder->model, held->value);
    if (spec->same_padding)
        layer->padding = layer_same_padding(layer, in);
    if (spec->is_global) {
        layer->window_height = in.height;
        layer->window_width = in.width;
    }
    if (layer->kind == LAYER_DENSE && rank_of(builder, *held) > 1) {
        layer->kind = LAYER_CONV;
        layer->window_height = layer->window_width = 1;
    } else if (layer->kind == LAYER_RESHAPE) {
        layer->output = reshaped(spec, in);
        layer->rank = spec->rank;
    } else if (layer->kind == LAYER_FLATTEN) {
        held->layout = AS_IN_KERAS;
    } else if (layer->kind == LAYER_CONCATENATE) {
        if (find_axis(builder, spec->axis, rank_of(builder, *held), &layer->axis) != STATUS_OK)
            return error_status(builder->err);
        layer->axis = place_of(layer->axis, held->layout);
    }
    return STATUS_OK;
}

static bool does_nothing(const struct builder *builder, const struct layer *layer, struct held held)
{
    bool joins = layer->kind == LAYER_ADD || layer->kind == LAYER_CONCATENATE;
    return layer->kind == LAYER_ACTIVATION || (joins && layer->source_count == 1) ||
           (layer->kind == LAYER_DROPOUT && layer->rate == 0) ||
           (layer->kind == LAYER_FLATTEN && rank_of(builder, held) == 1);
}

static bool is_taken(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->layer_count; i++)
        if (strcmp(model->layers[i].name, name) == 0)
            return true;
    return strcmp(model->input_name, name) == 0;
}

/* Nested models may repeat a name, and a layer may be called twice. */
static void choose_name(const struct builder *builder, char name[LAYER_NAME_BYTES])
{
    enum {
        SUFFIX_BYTES = 8
    };
    const char *wanted = builder->translation->graph.calls[builder->at].name;
    size_t length = strnlen(wanted, LAYER_NAME_BYTES - SUFFIX_BYTES);
    while ((wanted[length] & 0xc0) == 0x80) /* in the middle of a character */
        length--;
    char chosen[LAYER_NAME_BYTES];
    snprintf(chosen, sizeof chosen, "%.*s", (int)length, wanted);
    for (size_t number = builder->at; length && is_taken(builder->model, chosen); number++)
        snprintf(chosen + length, sizeof chosen - length, "_%zu", number);
    memcpy(name, chosen, sizeof chosen);
}

static enum status add_activation(struct builder *builder, const struct layer_spec *spec,
                                  struct held *held)
{
    struct layer layer = {LAYER_ACTIVATION, .activation = spec->activation, .alpha = spec->alpha};
    struct layer *layers = builder->model->layers;
    size_t layout = held->layout;
    if (spec->activation == ACTIVATION_LINEAR)
        return STATUS_OK;
    if (spec->activation == ACTIVATION_RELU && !held->is_shared && held->value > 0 &&
        translation_may_fold(&layers[held->value - 1])) {
        layers[held->value - 1].activation = ACTIVATION_RELU;
        return STATUS_OK;
    }
    if (spec->activation == ACTIVATION_SOFTMAX &&
        (find_axis(builder, spec->softmax_axis, rank_of(builder, *held), &layout) != STATUS_OK ||
         arrange(builder, layout, held) != STATUS_OK))
        return error_status(builder->err);
    /* Keras 2's has a slope of 1/5, and Keras 3's of 1/6. */
    if (spec->activation == ACTIVATION_HARD_SIGMOID && !builder->translation->graph.is_keras_3 &&
        emit(builder, (struct layer){LAYER_RESCALE, .scale = 1.2F}, held) != STATUS_OK)
        return error_status(builder->err);
    if (spec->layer.kind == LAYER_ACTIVATION)
        choose_name(builder, layer.name);
    return emit(builder, layer, held);
}

static enum status add_layer(struct builder *builder, const struct layer_spec *spec,
                             struct layer layer, struct held *held)
{
    choose_name(builder, layer.name);
    if (emit(builder, layer, held) != STATUS_OK)
        return error_status(builder->err);
    builder->translation->layers[builder->at] = held->value - 1;
    struct layer *added = &builder->model->layers[held->value - 1];
    for (enum weight_role role = 0; role < WEIGHT_ROLES; role++)
        added->fills[role] = initializer_fill(spec->initializers[role], added, role);
    if (!spec->is_global || spec->keeps_axes)
        return STATUS_OK;
    held->layout = AS_IN_KERAS;
    return emit(builder, (struct layer){.kind = LAYER_FLATTEN}, held);
}

static enum status add_spec(struct builder *builder, const struct layer_spec *spec,
                            struct held *held)
{
    struct layer layer = spec->layer;
    if (gather_sources(builder, spec, &layer, held) != STATUS_OK ||
        fit(builder, spec, &layer, held) != STATUS_OK ||
        (!does_nothing(builder, &layer, *held) &&
         add_layer(builder, spec, layer, held) != STATUS_OK))
        return error_status(builder->err);
    return add_activation(builder, spec, held);
}

static enum status add_input(struct builder *builder, const struct layer_spec *spec,
                             struct held *held)
{
    struct model *model = builder->model;
    struct shape shape = shape_of_sizes(spec->sizes, spec->rank);
    size_t first = builder->at ? shape_size(model->input) : 0;
    *held = (struct held){.layout = AS_IN_KERAS};
    if ((double)shape.height * (double)shape.width * (double)shape.channels + (double)first >
        MODEL_LAYER_VALUES_MAX)
        return error_set(builder->err, STATUS_LIMIT, "an example may have %d values",
                         MODEL_LAYER_VALUES_MAX);
    if (builder->translation->graph.input_count == 1) {
        model->input = shape;
        model->input_rank = spec->rank;
        choose_name(builder, model->input_name);
        return STATUS_OK;
    }
    model->input = (struct shape){1, 1, first + shape_size(shape)};
    model->input_rank = 1;
    struct layer layer = {LAYER_INPUT, .output = shape, .rank = spec->rank, .first_value = first};
    choose_name(builder, layer.name);
    if (emit(builder, layer, held) != STATUS_OK)
        return error_status(builder->err);
    /* The row that the earlier inputs are cut from has grown. */
    for (size_t i = 0; i < model->layer_count; i++)
        model->layers[i].input = model->input;
    return STATUS_OK;
}

static enum status add_calls(struct builder *builder)
{
    const struct keras_graph *graph = &builder->translation->graph;
    for (; builder->at < graph->count; builder->at++) {
        const struct call *call = &graph->calls[builder->at];
        const struct layer_spec *spec = &builder->translation->specs[builder->at];
        struct held *held = &builder->results[builder->at].held;
        if ((call->layer ? add_spec : add_input)(builder, spec, held) != STATUS_OK)
            return error_wrap(builder->err, "layer '%s'", call->name);
        held->is_shared |= call->readers > 1;
    }
    return arrange(builder, AS_IN_KERAS, &builder->results[graph->count - 1].held);
}

bool translation_may_fold(const struct layer *layer)
{
    bool computes = layer->kernel.count || layer->kind == LAYER_BATCH_NORM;
    return (computes || layer->kind == LAYER_ADD) && layer->activation == ACTIVATION_LINEAR;
}

enum status translation_make(const char *architecture, struct translation *translation,
                             struct model *model, struct error *err)
{
    *translation = (struct translation){0};
    struct refusals refusals = {0};
    memset(model, 0, sizeof *model);
    if (keras_graph_read(architecture, &translation->graph, &refusals, err) != STATUS_OK)
        return error_status(err);
    translation->specs = layer_specs_read(&translation->graph, &refusals);
    if (refusals_report(&refusals, err) != STATUS_OK)
        return error_status(err);

    translation->layers = ALLOC_ARRAY(size_t, translation->graph.count);
    struct builder builder = {.translation = translation,
                              .model = model,
                              .results = ALLOC_ARRAY(struct result, translation->graph.count),
                              .err = err};
    enum status st = add_calls(&builder);
    free(builder.results);
    return st;
}

void translation_free(struct translation *translation)
{
    keras_graph_free(&translation->graph);
    free(translation->specs);
    free(translation->layers);
}
