#include "trainer/keras/edges.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/compare.h"

struct reader {
    struct edges *edges;
    const char *layer;
    struct refusals *refusals;
    struct error *err;
};

/* NOLINTBEGIN(misc-no-recursion): Jansson bounds the depth */

static enum status read_value(struct reader *reader, json_t *value);

static enum status too_many(struct reader *reader)
{
    return error_set(reader->err, STATUS_LIMIT, "a layer or a model may have %d inputs",
                     LAYER_SOURCES_MAX);
}

static void refuse_constant(struct reader *reader)
{
    refusals_add(reader->refusals, reader->layer, "a constant argument is not supported");
}

static enum status read_keywords(struct reader *reader, json_t *keywords)
{
    struct options options = options_open(keywords, reader->layer, reader->refusals);
    options.owner = "the call";
    if (json_is_false(json_object_get(keywords, "training")))
        reader->edges->not_training = true;
    options_require(&options, "training", 0);
    /* A join is given a list of masks, all null. */
    const json_t *masks = json_object_get(keywords, "mask");
    size_t nulls = 0;
    while (json_is_null(json_array_get(masks, nulls)))
        nulls++;
    if (nulls > 0 && nulls == json_array_size(masks))
        OPTIONS_IGNORE(&options, "mask");
    json_t *inputs = options_take(&options, "inputs");
    options_close(&options);
    return inputs ? read_value(reader, inputs) : STATUS_OK;
}

/* [layer, call, tensor], to which Keras 2 adds the call's keywords. */
static enum status read_edge(struct reader *reader, json_t *value)
{
    struct edge edge = {.layer = json_string_value(json_array_get(value, 0))};
    if (text_is(json_array_get(value, 0), "_CONSTANT_VALUE")) {
        refuse_constant(reader);
        return read_value(reader, json_array_get(value, 3));
    }
    if (!edge.layer || !value_as_size(json_array_get(value, 1), 0, &edge.call))
        return error_set(reader->err, STATUS_BAD_DATA, "a tensor is not [layer, node, index]");
    if (reader->edges->count == LAYER_SOURCES_MAX)
        return too_many(reader);
    reader->edges->items[reader->edges->count++] = edge;
    json_t *keywords = json_array_get(value, 3);
    return keywords ? read_keywords(reader, keywords) : STATUS_OK;
}

static enum status read_dictionary(struct reader *reader, json_t *dictionary)
{
    const char *keys[LAYER_SOURCES_MAX];
    size_t count = 0;
    if (json_object_size(dictionary) > LAYER_SOURCES_MAX)
        return too_many(reader);
    for (void *at = json_object_iter(dictionary); at; at = json_object_iter_next(dictionary, at))
        keys[count++] = json_object_iter_key(at);
    qsort((void *)keys, count, sizeof keys[0], compare_text);
    for (size_t i = 0; i < count; i++)
        if (read_value(reader, json_object_get(dictionary, keys[i])) != STATUS_OK)
            return error_status(reader->err);
    return STATUS_OK;
}

static enum status read_value(struct reader *reader, json_t *value)
{
    value = object_unwrap(value);
    if (strcmp(object_class(value), "__keras_tensor__") == 0)
        return read_edge(reader,
                         object_unwrap(json_object_get(object_config(value), "keras_history")));
    if (json_is_string(json_array_get(value, 0)))
        return read_edge(reader, value);
    if (json_is_object(value) && !*object_class(value))
        return read_dictionary(reader, value);
    if (!json_is_array(value))
        refuse_constant(reader);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (read_value(reader, json_array_get(value, i)) != STATUS_OK)
            return error_status(reader->err);
    return STATUS_OK;
}

/* NOLINTEND(misc-no-recursion) */

enum status edges_read(json_t *value, const char *layer, struct refusals *refusals,
                       struct edges *edges, struct error *err)
{
    *edges = (struct edges){0};
    struct reader reader = {edges, layer, refusals, err};
    json_t *keywords = json_object_get(value, "kwargs");
    if (!json_is_object(keywords))
        return value ? read_value(&reader, value) : STATUS_OK;
    if (read_value(&reader, json_object_get(value, "args")) != STATUS_OK)
        return error_status(err);
    return read_keywords(&reader, keywords);
}
