#include "trainer/keras/graph.h"

#include <string.h>

#include "common/base/alloc.h"
#include "trainer/keras/edges.h"
#include "trainer/keras/keras.h"

enum {
    UNFINISHED = -1
};

struct walk {
    struct keras_graph *graph;
    struct refusals *refusals;
    size_t visits;
    struct error *err;
};

/* What a layer or a model is called with. */
struct arguments {
    size_t calls[LAYER_SOURCES_MAX];
    size_t count;
    bool never_training;
};

/* One call to a model. */
struct scope {
    json_t *layers;
    json_t *indexes; /* of the layers, by name */
    json_t *results; /* the call that each edge has come to, or UNFINISHED */
    struct address address;
    bool frozen, never_training;
};

/* NOLINTBEGIN(misc-no-recursion): count_visit and KERAS_NESTING_MAX bound the depth */

static enum status call_model(struct walk *walk, json_t *model, const struct scope *outer,
                              size_t layer_index, const struct arguments *arguments,
                              size_t *result);

static bool is_class(const json_t *object, const char *class)
{
    return strcmp(object_class(object), class) == 0;
}

static bool is_model(const json_t *object)
{
    return is_class(object, "Sequential") || is_class(object, "Functional") ||
           is_class(object, "Model");
}

static json_t *layers_of(const json_t *model)
{
    json_t *config = object_config(model);
    return json_is_array(config) ? config : json_object_get(config, "layers");
}

static const char *name_of(const json_t *layer)
{
    const char *name = json_string_value(json_object_get(layer, "name"));
    if (!name)
        name = json_string_value(json_object_get(object_config(layer), "name"));
    return name ? name : object_class(layer);
}

static size_t append(struct keras_graph *graph, const struct call *call)
{
    graph->calls = alloc_grow(graph->calls, &graph->capacity, graph->count + 1, sizeof *call);
    for (size_t i = 0; i < call->source_count; i++)
        graph->calls[call->sources[i]].readers++;
    graph->calls[graph->count] = *call;
    return graph->count++;
}

static struct address address_in(const struct scope *scope, size_t layer_index)
{
    struct address address = scope->address;
    address.lists[address.depth] = scope->layers;
    address.indexes[address.depth++] = layer_index;
    return address;
}

static enum status call_layer(struct walk *walk, const struct scope *scope, size_t layer_index,
                              const struct arguments *arguments, size_t *result)
{
    json_t *layer = json_array_get(scope->layers, layer_index);
    if (!*object_class(layer))
        return error_set(walk->err, STATUS_BAD_DATA, "layer %zu has no class_name",
                         layer_index + 1);
    if (is_model(layer))
        return call_model(walk, layer, scope, layer_index, arguments, result);
    struct call call = {.layer = layer,
                        .name = name_of(layer),
                        .address = address_in(scope, layer_index),
                        .source_count = arguments->count,
                        .in_frozen_model = scope->frozen,
                        .never_training = scope->never_training || arguments->never_training};
    memcpy(call.sources, arguments->calls, sizeof call.sources);
    *result = append(walk->graph, &call);
    return STATUS_OK;
}

static enum status count_visit(struct walk *walk)
{
    if (++walk->visits > KERAS_CALLS_MAX)
        return error_set(walk->err, STATUS_LIMIT, "a model may have %d layers", MODEL_LAYERS_MAX);
    return STATUS_OK;
}

/* Before Keras 2.4 a sequential model had no input layer, and its first layer had the shape. */
static json_t *input_shape_of(const json_t *layer)
{
    static const char *const keys[] = {"batch_shape", "batch_input_shape", "build_input_shape"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *shape = object_unwrap(json_object_get(object_config(layer), keys[i]));
        if (shape)
            return shape;
    }
    json_t *first = is_model(layer) ? json_array_get(layers_of(layer), 0) : NULL;
    json_t *shape = first ? input_shape_of(first) : NULL;
    json_t *built = json_object_get(layer, "build_config");
    return shape ? shape : object_unwrap(json_object_get(built, "input_shape"));
}

static size_t add_input(struct walk *walk, const json_t *layer)
{
    struct call call = {.name = "input", .shape = input_shape_of(layer)};
    if (is_class(layer, "InputLayer")) {
        call.name = name_of(layer);
        walk->graph->is_keras_3 |= json_object_get(object_config(layer), "batch_shape") != NULL;
        struct options options = options_open(object_config(layer), call.name, walk->refusals);
        OPTIONS_IGNORE(&options, "name", "trainable", "batch_shape", "batch_input_shape");
        options_rename(&options, "input_dtype", "dtype");
        OPTIONS_CHOICE(&options, "dtype", "float32", "float64", "uint8");
        options_require(&options, "sparse", 0);
        options_require(&options, "ragged", 0);
        options_require(&options, "optional", 0);
        options_close(&options);
    }
    walk->graph->input_count++;
    return append(walk->graph, &call);
}

static enum status wrong_inputs(struct walk *walk, const json_t *model, size_t takes, size_t given)
{
    return error_set(walk->err, STATUS_BAD_DATA, "model '%s' takes %zu inputs, and is given %zu",
                     name_of(model), takes, given);
}

static enum status walk_chain(struct walk *walk, json_t *model, const struct scope *scope,
                              const struct arguments *given, size_t *result)
{
    json_t *first = json_array_get(scope->layers, 0);
    bool has_input = is_class(first, "InputLayer");
    if (given && given->count != 1)
        return wrong_inputs(walk, model, 1, given->count);
    *result = given ? given->calls[0] : add_input(walk, has_input ? first : model);
    for (size_t layer_index = has_input; layer_index < json_array_size(scope->layers);
         layer_index++) {
        struct arguments arguments = {.calls = {*result}, .count = 1};
        if (count_visit(walk) != STATUS_OK ||
            call_layer(walk, scope, layer_index, &arguments, result) != STATUS_OK)
            return error_status(walk->err);
    }
    return STATUS_OK;
}

static enum status locate(struct walk *walk, const struct scope *scope, struct edge *edge,
                          size_t *layer_index)
{
    const json_t *found = json_object_get(scope->indexes, edge->layer);
    if (!found)
        return error_set(walk->err, STATUS_BAD_DATA, "it uses a layer '%s' that it does not have",
                         edge->layer);
    *layer_index = (size_t)json_integer_value(found);
    /* Releases disagree on whether the calls to a nested model count from 0 or from 1. */
    const json_t *layer = json_array_get(scope->layers, *layer_index);
    size_t calls = json_array_size(json_object_get(layer, "inbound_nodes"));
    if (is_model(layer) && calls > 1)
        refusals_add(walk->refusals, edge->layer, "a model that is used twice is not supported");
    if (is_model(layer))
        edge->call = 0;
    return STATUS_OK;
}

static char *key_of(struct edge edge)
{
    return alloc_format("%zu %s", edge.call, edge.layer);
}

static void remember(const struct scope *scope, struct edge edge, json_int_t result)
{
    char *key = key_of(edge);
    json_object_set_new(scope->results, key, json_integer(result));
    free(key);
}

static const json_t *recall(const struct scope *scope, struct edge edge)
{
    char *key = key_of(edge);
    const json_t *result = json_object_get(scope->results, key);
    free(key);
    return result;
}

static enum status follow(struct walk *walk, const struct scope *scope, struct edge edge,
                          size_t *result);

static enum status follow_new(struct walk *walk, const struct scope *scope, struct edge edge,
                              size_t layer_index, size_t *result)
{
    const json_t *layer = json_array_get(scope->layers, layer_index);
    json_t *node = json_array_get(json_object_get(layer, "inbound_nodes"), edge.call);
    struct edges edges;
    if (count_visit(walk) != STATUS_OK)
        return error_status(walk->err);
    if (edges_read(node, edge.layer, walk->refusals, &edges, walk->err) != STATUS_OK)
        return error_wrap(walk->err, "layer '%s'", edge.layer);
    if (edges.count == 0)
        return error_set(walk->err, STATUS_BAD_DATA, "layer '%s' is not joined to an input",
                         edge.layer);
    /* Earlier releases of Keras 3 write it for every dropout layer, and override it to train. */
    bool is_default = walk->graph->is_keras_3 && is_class(layer, "Dropout");
    struct arguments arguments = {.count = edges.count,
                                  .never_training = edges.not_training && !is_default};
    for (size_t i = 0; i < edges.count; i++)
        if (follow(walk, scope, edges.items[i], &arguments.calls[i]) != STATUS_OK)
            return error_status(walk->err);
    return call_layer(walk, scope, layer_index, &arguments, result);
}

static enum status follow(struct walk *walk, const struct scope *scope, struct edge edge,
                          size_t *result)
{
    size_t layer_index;
    if (locate(walk, scope, &edge, &layer_index) != STATUS_OK)
        return error_status(walk->err);
    const json_t *known = recall(scope, edge);
    if (json_integer_value(known) == UNFINISHED)
        return error_set(walk->err, STATUS_BAD_DATA, "layer '%s' depends on itself", edge.layer);
    if (known) {
        *result = (size_t)json_integer_value(known);
        return STATUS_OK;
    }
    remember(scope, edge, UNFINISHED);
    if (follow_new(walk, scope, edge, layer_index, result) != STATUS_OK)
        return error_status(walk->err);
    remember(scope, edge, (json_int_t)*result);
    return STATUS_OK;
}

static enum status index_layers(struct walk *walk, const struct scope *scope)
{
    for (size_t layer_index = 0; layer_index < json_array_size(scope->layers); layer_index++) {
        const char *name = name_of(json_array_get(scope->layers, layer_index));
        if (json_object_get(scope->indexes, name))
            return error_set(walk->err, STATUS_BAD_DATA, "two layers are named '%s'", name);
        json_object_set_new(scope->indexes, name, json_integer((json_int_t)layer_index));
    }
    return STATUS_OK;
}

static enum status read_ends(struct walk *walk, const json_t *model, const char *key,
                             struct edges *ends)
{
    json_t *value = json_object_get(object_config(model), key);
    if (edges_read(value, NULL, walk->refusals, ends, walk->err) != STATUS_OK)
        return error_wrap(walk->err, "%s", key);
    if (ends->count == 0)
        return error_set(walk->err, STATUS_BAD_DATA, "model '%s' has no %s", name_of(model), key);
    return STATUS_OK;
}

static enum status bind_inputs(struct walk *walk, const json_t *model, const struct scope *scope,
                               const struct arguments *given)
{
    struct edges inputs;
    if (read_ends(walk, model, "input_layers", &inputs) != STATUS_OK)
        return error_status(walk->err);
    if (given && given->count != inputs.count)
        return wrong_inputs(walk, model, inputs.count, given->count);
    for (size_t i = 0; i < inputs.count; i++) {
        size_t layer_index;
        if (locate(walk, scope, &inputs.items[i], &layer_index) != STATUS_OK)
            return error_status(walk->err);
        const json_t *layer = json_array_get(scope->layers, layer_index);
        if (!is_class(layer, "InputLayer"))
            return error_set(walk->err, STATUS_BAD_DATA, "its input '%s' is not an InputLayer",
                             name_of(layer));
        size_t call = given ? given->calls[i] : add_input(walk, layer);
        remember(scope, inputs.items[i], (json_int_t)call);
    }
    return STATUS_OK;
}

static enum status walk_functional(struct walk *walk, const json_t *model,
                                   const struct scope *scope, const struct arguments *given,
                                   size_t *result)
{
    struct edges outputs;
    if (index_layers(walk, scope) != STATUS_OK ||
        bind_inputs(walk, model, scope, given) != STATUS_OK ||
        read_ends(walk, model, "output_layers", &outputs) != STATUS_OK)
        return error_status(walk->err);
    for (size_t i = 0; i < outputs.count; i++) {
        if (outputs.count > 1)
            refusals_add(walk->refusals, outputs.items[i].layer,
                         "several outputs are not supported");
        if (follow(walk, scope, outputs.items[i], result) != STATUS_OK)
            return error_status(walk->err);
    }
    return STATUS_OK;
}

/* A model's dtype is only a default for new layers. */
static bool read_trainable(struct walk *walk, const json_t *model, const char *name)
{
    struct options options = options_open(object_config(model), name, walk->refusals);
    OPTIONS_IGNORE(&options, "name", "dtype", "layers", "input_layers", "output_layers",
                   "build_input_shape");
    bool trainable = options_flag(&options, "trainable", true);
    options_close(&options);
    return trainable;
}

/* For the outermost model, `outer` and `arguments` are NULL. */
static enum status call_model(struct walk *walk, json_t *model, const struct scope *outer,
                              size_t layer_index, const struct arguments *arguments, size_t *result)
{
    struct scope scope = {.layers = layers_of(model)};
    bool trainable = read_trainable(walk, model, outer ? name_of(model) : NULL);
    scope.frozen = !trainable;
    if (outer) {
        scope.address = address_in(outer, layer_index);
        /* In Keras 3 a layer can be thawed inside a frozen part of a model. */
        scope.frozen = outer->frozen || (!trainable && !walk->graph->is_keras_3);
        scope.never_training = outer->never_training || arguments->never_training;
    }
    if (scope.address.depth == KERAS_NESTING_MAX)
        return error_set(walk->err, STATUS_LIMIT, "models may nest %d deep", KERAS_NESTING_MAX);
    if (json_array_size(scope.layers) == 0)
        return error_set(walk->err, STATUS_BAD_DATA, "model '%s' has no layers", name_of(model));
    if (json_array_size(scope.layers) > KERAS_CALLS_MAX)
        return error_set(walk->err, STATUS_LIMIT, "a model may have %d layers", MODEL_LAYERS_MAX);
    if (is_class(model, "Sequential"))
        return walk_chain(walk, model, &scope, arguments, result);

    scope.indexes = json_object();
    scope.results = json_object();
    enum status st = walk_functional(walk, model, &scope, arguments, result);
    json_decref(scope.indexes);
    json_decref(scope.results);
    return st;
}

/* NOLINTEND(misc-no-recursion) */

enum status keras_parse_json(const char *text, json_t **root, struct error *err)
{
    if (strlen(text) > (size_t)KERAS_ARCHITECTURE_MB_MAX << 20)
        return error_set(err, STATUS_LIMIT, "an architecture may take %d MiB",
                         KERAS_ARCHITECTURE_MB_MAX);
    json_error_t flaw;
    *root = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &flaw);
    if (!*root)
        return error_set(err, STATUS_BAD_DATA, "not valid JSON at line %d, column %d: %s",
                         flaw.line, flaw.column, flaw.text);
    return STATUS_OK;
}

enum status keras_graph_read(const char *architecture, struct keras_graph *graph,
                             struct refusals *refusals, struct error *err)
{
    *graph = (struct keras_graph){0};
    if (keras_parse_json(architecture, &graph->root, err) != STATUS_OK)
        return error_status(err);
    if (!*object_class(graph->root))
        return error_set(err, STATUS_BAD_DATA,
                         "it has no class_name, so it is not what Keras' model.to_json() gives");
    if (!is_model(graph->root))
        return error_set(err, STATUS_UNSUPPORTED,
                         "its class is %.60s, and only Sequential and functional models are "
                         "supported",
                         object_class(graph->root));
    const char *version = json_string_value(json_object_get(graph->root, "keras_version"));
    graph->is_keras_3 = version && version[0] == '3';
    struct walk walk = {.graph = graph, .refusals = refusals, .err = err};
    size_t output = 0;
    return call_model(&walk, graph->root, NULL, 0, NULL, &output);
}

void keras_graph_free(struct keras_graph *graph)
{
    json_decref(graph->root);
    free(graph->calls);
}
