#include "tests/support/trial.h"

#include "common/base/alloc.h"
#include "common/base/random.h"
#include "trainer/model/layer_list.h"

static void fill_parameters(struct trial *trial, struct random *random, bool coarse)
{
    model_initialize(&trial->model, random_next(random), trial->parameters);
    for (size_t i = 0; i < trial->model.layer_count; i++) {
        const struct layer *layer = &trial->model.layers[i];
        for (size_t at = 0; coarse && at < layer->kernel.count; at++)
            trial->parameters[layer->kernel.first + at] = ((float)random_below(random, 3) - 1) / 4;
        for (size_t at = 0; !coarse && at < layer->bias.count; at++)
            trial->parameters[layer->bias.first + at] = (random_float(random) - 0.5F) / 4;
        if (layer->kind != LAYER_BATCH_NORM)
            continue;
        for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
            struct range range = layer_weights(layer, role);
            for (size_t at = 0; at < range.count; at++)
                trial->parameters[range.first + at] += (random_float(random) - 0.5F) / 2;
        }
    }
}

static void build_model(const struct trial_spec *spec, struct model *model)
{
    struct error err;
    if (!spec->graph) {
        ASSERT(layer_list_parse(spec->layers, spec->input, spec->classes, model, &err) ==
               STATUS_OK);
        return;
    }
    model->input = spec->input;
    model->input_rank = spec->input.height * spec->input.width == 1 ? 1 : 3;
    for (size_t i = 0; i < spec->graph_length; i++)
        ASSERT(model_add(model, spec->graph[i], &err) == STATUS_OK);
    ASSERT(model_finish(model, spec->loss, &err) == STATUS_OK);
}

/* Smoothed one-hot rows, which suit every loss. */
static void fill_targets(struct trial *trial)
{
    size_t classes = model_classes(&trial->model);
    trial->targets = ALLOC_ARRAY(float, trial->batch_max *classes);
    for (size_t at = 0; at < trial->batch_max * classes; at++)
        trial->targets[at] = (at % classes == (size_t)trial->labels[at / classes] ? 0.75F : 0) +
                             0.25F / (float)classes;
}

struct trial *trial_create(const struct trial_spec *spec, uint64_t seed, bool coarse)
{
    struct trial *trial = ALLOC(struct trial);
    build_model(spec, &trial->model);
    struct random random = {seed};
    trial->batch_max = spec->batch_max;
    trial->parameters = ALLOC_ARRAY(float, trial->model.buffer_floats);
    fill_parameters(trial, &random, coarse);

    size_t values = spec->batch_max * shape_size(spec->input);
    trial->divisor = coarse ? 2 : 255;
    trial->bytes = ALLOC_ARRAY(uint8_t, values);
    trial->floats = ALLOC_ARRAY(float, values);
    for (size_t i = 0; i < values; i++) {
        trial->bytes[i] = (uint8_t)random_below(&random, coarse ? 2 : 256);
        trial->floats[i] = (float)trial->bytes[i] / trial->divisor;
    }
    trial->labels = ALLOC_ARRAY(int32_t, spec->batch_max);
    for (size_t i = 0; i < spec->batch_max; i++)
        trial->labels[i] = (int32_t)random_below(&random, spec->classes);
    trial->keys = ALLOC_ARRAY(uint64_t, spec->batch_max);
    for (size_t i = 0; i < spec->batch_max; i++)
        trial->keys[i] = random_next(&random);
    if (spec->has_targets)
        fill_targets(trial);
    return trial;
}

void trial_destroy(struct trial *trial)
{
    free(trial->keys);
    free(trial->targets);
    free(trial->labels);
    free(trial->floats);
    free(trial->bytes);
    free(trial->parameters);
    free(trial);
}

struct batch trial_batch(const struct trial *trial, size_t first, size_t count, enum dtype type)
{
    size_t at = first * shape_size(trial->model.input);
    const void *images =
        type == DTYPE_UINT8 ? (void *)&trial->bytes[at] : (void *)&trial->floats[at];
    struct batch batch = {count, count, type, trial->divisor, images, .keys = trial->keys + first};
    if (trial->targets)
        batch.targets = trial->targets + first * model_classes(&trial->model);
    else
        batch.labels = trial->labels + first;
    return batch;
}

enum status trial_open(const struct trial *trial, backend_create_fn *create,
                       struct backend_config config, struct backend **out, struct error *err)
{
    config.model = &trial->model;
    config.batch_max = trial->batch_max;
    if (create(&config, out, err) != STATUS_OK)
        return error_status(err);
    return backend_write(*out, BUFFER_PARAMETERS, trial->parameters, err);
}
