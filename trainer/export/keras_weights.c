#include "trainer/export/keras_weights.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "trainer/export/layer_names.h"
#include "trainer/export/weights_file.h"
#include "trainer/keras/keras.h"

/* Keras numbers the layers of a class in the order of `model.layers`: those furthest from the
 * output first, and otherwise as a depth-first walk from the output meets them. */
struct sort_key {
    size_t depth, visit; /* visits count from 1 */
};

static void walk(const struct export_graph *export_graph, struct sort_key *sort_keys)
{
    size_t *pending = ALLOC_ARRAY(size_t, export_graph->count * LAYER_SOURCES_MAX), count = 0;
    pending[count++] = export_graph->count - 1;
    for (size_t visits = 0; count > 0;) {
        size_t index = pending[--count];
        if (sort_keys[index].visit)
            continue;
        sort_keys[index].visit = ++visits;
        const struct layer *layer = &export_graph->layers[index].layer;
        for (size_t i = layer->source_count; i-- > 0;)
            pending[count++] = layer->sources[i];
    }
    free(pending);
}

/* By export layer. The caller frees them. */
static struct sort_key *find_places(const struct export_graph *export_graph)
{
    struct sort_key *sort_keys = ALLOC_ARRAY(struct sort_key, export_graph->count);
    for (size_t index = export_graph->count; index-- > 0;) {
        const struct layer *layer = &export_graph->layers[index].layer;
        for (size_t i = 0; i < layer->source_count; i++) {
            struct sort_key *source = &sort_keys[layer->sources[i]];
            source->depth = max_u64(source->depth, sort_keys[index].depth + 1);
        }
    }
    walk(export_graph, sort_keys);
    return sort_keys;
}

static size_t count_earlier(const struct export_graph *export_graph,
                            const struct sort_key *sort_keys, size_t index)
{
    const char *class = layer_class(&export_graph->layers[index]).key;
    struct sort_key own = sort_keys[index];
    size_t earlier = 0;
    for (size_t i = 0; i < export_graph->count; i++)
        if (strcmp(layer_class(&export_graph->layers[i]).key, class) == 0)
            earlier += sort_keys[i].depth == own.depth ? sort_keys[i].visit < own.visit
                                                       : sort_keys[i].depth > own.depth;
    return earlier;
}

static void put_layer(struct weights_file *file, const struct export_layer *exported,
                      size_t earlier)
{
    char key[sizeof exported->key], path[64];
    layer_names_key(exported, earlier, key, sizeof key);
    int number = 0;
    for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
        if (!exported->weights[role])
            continue;
        snprintf(path, sizeof path, "layers/%s/vars/%d", key, number++);
        weights_file_put(file, path, weight_shape(&exported->layer, role), exported->weights[role]);
    }
}

enum status keras_weights_encode(const struct export_graph *export_graph, struct bytes *out,
                                 struct error *err)
{
    struct weights_file *file = weights_file_start();
    struct sort_key *sort_keys = find_places(export_graph);
    for (size_t i = 0; i < export_graph->count; i++)
        put_layer(file, &export_graph->layers[i], count_earlier(export_graph, sort_keys, i));
    free(sort_keys);
    return weights_file_finish(file, out, err);
}

static void put_original(void *context, const char *path, struct weight_shape shape,
                         const float *values)
{
    weights_file_put(context, path, shape, values);
}

enum status keras_weights_write_original(const char *architecture, const struct model *model,
                                         const float *parameters, struct output_file *to,
                                         struct error *err)
{
    struct weights_file *file = weights_file_start();
    struct bytes content = {0};
    keras_visit_weights(architecture, model, parameters, put_original, file);
    enum status st = weights_file_finish(file, &content, err);
    if (st == STATUS_OK)
        st = output_file_write(to, content.data, content.size, err);
    else
        error_prefix(err, "write %s", output_file_path(to));
    bytes_free(&content);
    return st;
}
