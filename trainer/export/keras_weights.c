#include "trainer/export/keras_weights.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "trainer/export/stage_names.h"
#include "trainer/export/weights_file.h"
#include "trainer/keras/keras.h"

/* Keras numbers the layers of a class in the order of `model.layers`: those furthest from the
 * output first, and otherwise as a depth-first walk from the output meets them. */
struct place {
    size_t depth, visit; /* visits count from 1 */
};

static void walk(const struct outline *outline, struct place *places)
{
    size_t *pending = ALLOC_ARRAY(size_t, outline->count * LAYER_SOURCES_MAX), count = 0;
    pending[count++] = outline->count - 1;
    for (size_t visits = 0; count > 0;) {
        size_t index = pending[--count];
        if (places[index].visit)
            continue;
        places[index].visit = ++visits;
        const struct layer *layer = &outline->stages[index].layer;
        for (size_t i = layer->source_count; i-- > 0;)
            pending[count++] = layer->sources[i];
    }
    free(pending);
}

/* By stage. The caller frees them. */
static struct place *find_places(const struct outline *outline)
{
    struct place *places = ALLOC_ARRAY(struct place, outline->count);
    for (size_t index = outline->count; index-- > 0;) {
        const struct layer *layer = &outline->stages[index].layer;
        for (size_t i = 0; i < layer->source_count; i++) {
            struct place *source = &places[layer->sources[i]];
            source->depth = max_u64(source->depth, places[index].depth + 1);
        }
    }
    walk(outline, places);
    return places;
}

static size_t count_earlier(const struct outline *outline, const struct place *places, size_t index)
{
    const char *class = stage_class(&outline->stages[index]).key;
    struct place own = places[index];
    size_t earlier = 0;
    for (size_t i = 0; i < outline->count; i++)
        if (strcmp(stage_class(&outline->stages[i]).key, class) == 0)
            earlier += places[i].depth == own.depth ? places[i].visit < own.visit
                                                    : places[i].depth > own.depth;
    return earlier;
}

static void put_stage(struct weights_file *file, const struct stage *stage, size_t earlier)
{
    char key[sizeof stage->key], path[64];
    stage_names_key(stage, earlier, key, sizeof key);
    int number = 0;
    for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
        if (!stage->weights[role])
            continue;
        snprintf(path, sizeof path, "layers/%s/vars/%d", key, number++);
        weights_file_put(file, path, weight_shape(&stage->layer, role), stage->weights[role]);
    }
}

enum status keras_weights_encode(const struct outline *outline, struct bytes *out,
                                 struct error *err)
{
    struct weights_file *file = weights_file_start();
    struct place *places = find_places(outline);
    for (size_t i = 0; i < outline->count; i++)
        put_stage(file, &outline->stages[i], count_earlier(outline, places, i));
    free(places);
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
