/* Exports small graphs for test_exports.py to load, each into a folder of its name.
 * Beside each go some float32 examples and what the plain back end predicts for them. */
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "tests/support/graphs.h"
#include "tests/support/model_driver.h"
#include "trainer/backend/plain/plain.h"
#include "trainer/export/export.h"

#define WINDOW(height, width) .window_height = (height), .window_width = (width)
#define FROM(...) .sources = {__VA_ARGS__}, .source_count = COUNT_OF(((int[]){__VA_ARGS__}))
#define GRAPH(list) .graph = (list), .graph_length = COUNT_OF(list), .loss = LOSS_SQUARED_ERROR

/* Keras lists these layers in another order, and their kernels all have one shape. */
static const struct layer order[] = {
    {LAYER_DENSE, FROM(0), .units = 3}, {LAYER_DENSE, FROM(0), .units = 3},
    {LAYER_DENSE, FROM(0), .units = 3}, {LAYER_DENSE, FROM(3), .units = 3},
    {LAYER_DENSE, FROM(3), .units = 3}, {LAYER_CONCATENATE, FROM(5, 2, 4, 1), .axis = 2},
};

static const struct layer ranks[] = {
    {LAYER_INPUT, "rows", .output = {1, 4, 3}, .rank = 2},
    {LAYER_INPUT, "image", .output = {2, 2, 3}, .rank = 3, .first_value = 12},
    {LAYER_CONV, FROM(1), .units = 3, WINDOW(1, 1)},
    {LAYER_AVERAGE_POOL, FROM(2), WINDOW(2, 2), .rank = 1},
    {LAYER_MAX_POOL, FROM(2), WINDOW(2, 2), .rank = 1},
    {LAYER_AVERAGE_POOL, FROM(3), WINDOW(1, 4), .rank = 3},
    {LAYER_ADD, FROM(4, 5, 6)},
    {LAYER_ADD, FROM(7), .activation = ACTIVATION_RELU},
    {LAYER_CONCATENATE, FROM(8, 3, 1), .axis = 1, .rank = 2},
    {LAYER_PERMUTE, .axes = {0, 2, 1}},
    {LAYER_RESCALE, .scale = 1, .offset = -0.5F},
    {LAYER_ACTIVATION, .activation = ACTIVATION_ELU, .alpha = 1.5F},
};

static const struct layer names[] = {
    {LAYER_INPUT, "probabilities", .output = {1, 1, 2}, .rank = 1},
    {LAYER_INPUT, "jet-pt.0", .output = {1, 1, 1}, .rank = 1, .first_value = 2},
    {LAYER_CONCATENATE, FROM(1, 2), .axis = 2},
    {LAYER_DENSE, .units = 3},
    {LAYER_DENSE, "dense", .units = 3},
    {LAYER_DENSE, "block/one", .units = 3},
    {LAYER_DENSE, "dense", .units = 3},
    {LAYER_DENSE, "dense_1", .units = 3},
    {LAYER_DENSE, "cut\xc3", .units = 3, .activation = ACTIVATION_SIGMOID},
};

static const struct trial_spec awkward_specs[] = {
    {"order", {1, 1, 3}, 2, 3, GRAPH(order)},
    {"ranks", {1, 1, 24}, 2, 3, GRAPH(ranks)},
    {"names", {1, 1, 3}, 2, 3, GRAPH(names)},
};

static void save(const char *folder, const char *name, const float *values, size_t count)
{
    char *path = alloc_format("%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    ASSERT(file);
    size_t written = fwrite(values, sizeof *values, count, file);
    int failure = fclose(file);
    ASSERT(written == count && !failure);
    free(path);
}

static void export_graph(const struct trial_spec *spec)
{
    struct error err;
    struct trial *trial = trial_create(spec, 1, false);
    const struct model *model = &trial->model;
    model_driver_check(export_write(spec->layers, model, NULL, trial->parameters, &err), &err);

    struct backend *backend;
    struct backend_config config = {.threads = 1};
    struct batch batch = {spec->batch_max, spec->batch_max, DTYPE_FLOAT32, 1,
                          .images = trial->floats};
    float *predictions = ALLOC_ARRAY(float, model_classes(model) * batch.count);
    model_driver_check(trial_open(trial, plain_backend_create, config, &backend, &err), &err);
    model_driver_check(backend_run(backend, PASS_EVALUATE, &batch, &err), &err);
    model_driver_check(backend_read_predictions(backend, predictions, &err), &err);
    save(spec->layers, "examples", trial->floats, batch.count * shape_size(model->input));
    save(spec->layers, "predictions", predictions, batch.count * model_classes(model));
    free(predictions);
    backend_destroy(backend);
    trial_destroy(trial);
}

int main(void)
{
    log_init("export_graphs_driver", false);
    for (size_t i = 0; i < graph_spec_count; i++)
        export_graph(&graph_specs[i]);
    for (size_t i = 0; i < COUNT_OF(awkward_specs); i++)
        export_graph(&awkward_specs[i]);
    return EXIT_SUCCESS;
}
