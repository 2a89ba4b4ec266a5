/* Runs a Keras model's file on a back end, for tests/harness/keras_parity.py.
 *
 * Reads one batch: its examples, and then int32 labels or float32 targets. Writes named arrays,
 * each a line "NAME COUNT" and that many float32. */
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "tests/support/model_driver.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/backend/cuda_loader.h"
#include "trainer/backend/plain/plain.h"
#include "trainer/keras/keras.h"
#include "trainer/model/dropout.h"

#define CHECK(call) model_driver_check((call), &err)

static struct error err;
static struct model model;

static void put(const char *stage, const char *name, const float *values, size_t count)
{
    printf("%s/%s %zu\n", stage, name, count);
    fwrite(values, sizeof(float), count, stdout);
}

static void put_buffer(const char *stage, struct backend *backend, enum buffer buffer)
{
    float *values = ALLOC_ARRAY(float, model.buffer_floats);
    CHECK(backend_read(backend, buffer, values, &err));
    for (size_t i = 0; i < model.layer_count; i++) {
        size_t number = 0;
        for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
            struct range range = layer_weights(&model.layers[i], role);
            if (range.count == 0)
                continue;
            char *name = alloc_format("%s/%zu", model.layers[i].name, number++);
            put(stage, name, values + range.first, range.count);
            free(name);
        }
    }
    free(values);
}

static void put_masks(const struct batch *batch)
{
    for (uint32_t i = 0; i < model.layer_count; i++) {
        const struct layer *layer = &model.layers[i];
        if (layer->kind != LAYER_DROPOUT)
            continue;
        size_t size = shape_size(layer->output);
        float *mask = ALLOC_ARRAY(float, batch->count *size);
        for (size_t at = 0; at < batch->count * size; at++)
            mask[at] = dropout_keeps(dropout_stream(batch->keys[at / size], i),
                                     dropout_threshold(layer->rate), (uint32_t)(at % size));
        put("mask", layer->name, mask, batch->count * size);
        free(mask);
    }
}

static void run_pass(const char *stage, struct backend *backend, enum pass pass,
                     const struct batch *batch)
{
    struct metrics metrics = {0};
    size_t count = batch->count * model_classes(&model);
    float *predictions = ALLOC_ARRAY(float, count);
    CHECK(backend_write_metrics(backend, &metrics, &err));
    CHECK(backend_run(backend, pass, batch, &err));
    CHECK(backend_read_metrics(backend, &metrics, &err));
    CHECK(backend_read_predictions(backend, predictions, &err));
    put(stage, "outputs", predictions, count);
    put(stage, "loss", &(float){(float)(metrics.loss / (double)batch->count)}, 1);
    free(predictions);
}

static void *take(size_t count, size_t size)
{
    void *values = alloc_zeroed(count, size);
    ASSERT(fread(values, size, count, stdin) == count);
    return values;
}

static void run(struct backend *backend, bool has_labels, int64_t steps)
{
    size_t count = backend->config.batch_max;
    float *examples = take(count * shape_size(model.input), sizeof(float));
    void *truth = take(count * (has_labels ? 1 : model_classes(&model)), sizeof(float));
    uint64_t *keys = ALLOC_ARRAY(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = i;
    struct batch batch = {count,
                          count,
                          DTYPE_FLOAT32,
                          .images = examples,
                          .labels = has_labels ? truth : NULL,
                          .targets = has_labels ? NULL : truth,
                          .keys = keys};
    put_masks(&batch);
    put_buffer("start", backend, BUFFER_PARAMETERS);
    run_pass("evaluation", backend, PASS_EVALUATE, &batch);
    if (steps > 0) {
        run_pass("training", backend, PASS_GRADIENTS, &batch);
        put_buffer("gradient", backend, BUFFER_GRADIENTS);
        for (int64_t step = 0; step < steps; step++)
            CHECK(backend_run(backend, PASS_TRAIN, &batch, &err));
        put_buffer("end", backend, BUFFER_PARAMETERS);
    }
    free(examples);
    free(truth);
    free(keys);
}

static struct backend *create_backend(int kind, const struct backend_config *config)
{
    struct backend *backend;
    const struct cuda_plugin *cuda;
    if (kind < 2) {
        CHECK((kind ? cpu_backend_create : plain_backend_create)(config, &backend, &err));
    } else {
        CHECK(cuda_load(&cuda, &err));
        CHECK(cuda->create(config, &(struct cuda_options){.repeatable = true}, &backend, &err));
    }
    return backend;
}

static void load(struct backend *backend, const char *path, const char *architecture)
{
    float *parameters = ALLOC_ARRAY(float, model.buffer_floats);
    if (path)
        CHECK(keras_load_weights(path, architecture, &model, parameters, &err));
    else
        model_initialize(&model, 1, parameters);
    CHECK(backend_write(backend, BUFFER_PARAMETERS, parameters, &err));
    free(parameters);
}

int main(int argc, char **argv)
{
    static const char *const backends[] = {"plain", "cpu", "cuda", NULL};
    static char *architecture;
    static struct backend *backend;
    struct backend_config config = {.model = &model, .threads = 2};
    const char *path = "", *weights = NULL, *loss_name = NULL;
    int kind = 0, optimizer = 0, exit_code;
    int64_t examples = 1, steps = 0;
    bool has_labels = false, has_weights;

    log_init("keras_driver", false);
    struct flags *flags = flags_create("keras_driver", "[OPTIONS]", "Trains on standard input.");
    flags_string(flags, "model", "FILE", &path, "as Keras saved it");
    flags_string(flags, "weights", "FILE", &weights, "likewise");
    flags_string(flags, "loss", "NAME", &loss_name, "Keras' name for it");
    flags_choice(flags, "backend", &kind, backends, "the back end");
    flags_choice(flags, "optimizer", &optimizer, optimizer_names, "the update rule");
    flags_double(flags, "learning_rate", &config.optimizer.learning_rate, 0, 1, "its step size");
    flags_double(flags, "momentum", &config.optimizer.momentum, 0, 1, "Nesterov's");
    flags_int(flags, "examples", &examples, 1, 1024, "in the batch");
    flags_int(flags, "steps", &steps, 0, 100, "to take on it");
    flags_bool(flags, "labels", &has_labels, "its truth is classes");
    bool proceed = flags_parse(flags, argc, argv, &exit_code);
    flags_destroy(flags);
    if (!proceed)
        return exit_code;

    enum loss loss = KERAS_OWN_LOSS;
    ASSERT(!loss_name || keras_parse_loss(loss_name, &loss));
    CHECK(keras_read_architecture(path, &architecture, &has_weights, &err));
    CHECK(keras_build_model(architecture, loss, &model, &err));
    config.optimizer.kind = (enum optimizer_kind)optimizer;
    config.batch_max = (size_t)examples;
    backend = create_backend(kind, &config);
    load(backend, has_weights && !weights ? path : weights, architecture);
    run(backend, has_labels, steps);
    backend_destroy(backend);
    free(architecture);
    return EXIT_SUCCESS;
}
