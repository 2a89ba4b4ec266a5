/* Trains a back end on given weights and batches, for test_keras_parity.py to compare with Keras.
 *
 * Reads the weights, as Keras lists them, and then steps: an int32 count, uint8 images and int32
 * labels. Writes, as float32 after each step: its loss, its accuracy, its predictions, and the new
 * weights. */
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "tests/support/model_driver.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/backend/plain/plain.h"

enum {
    BATCH_MAX = 64
};

static void move_weights(const struct model *model, float *parameters, FILE *file)
{
    for (size_t i = 0; i < 2 * model->layer_count; i++) {
        struct range at = i % 2 ? model->layers[i / 2].bias : model->layers[i / 2].kernel;
        float *tensor = parameters + at.first;
        size_t moved = file == stdin ? fread(tensor, sizeof(float), at.count, file)
                                     : fwrite(tensor, sizeof(float), at.count, file);
        ASSERT(moved == at.count);
    }
}

static void run_step(struct backend *backend, size_t count, float *parameters)
{
    size_t size = shape_size(backend->config.model->input);
    uint8_t *images = ALLOC_ARRAY(uint8_t, count * size);
    int32_t labels[BATCH_MAX];
    ASSERT(count <= BATCH_MAX && fread(images, size, count, stdin) == count &&
           fread(labels, sizeof *labels, count, stdin) == count);

    struct batch batch = {count, count, DTYPE_UINT8, 255, images, .labels = labels};
    struct metrics metrics = {0};
    float results[2 + BATCH_MAX * MODEL_DRIVER_CLASSES];
    struct error err;
    model_driver_check(backend_write_metrics(backend, &metrics, &err), &err);
    model_driver_check(backend_run(backend, PASS_TRAIN, &batch, &err), &err);
    model_driver_check(backend_read_metrics(backend, &metrics, &err), &err);
    model_driver_check(backend_read_predictions(backend, results + 2, &err), &err);
    model_driver_check(backend_read(backend, BUFFER_PARAMETERS, parameters, &err), &err);
    free(images);

    results[0] = (float)(metrics.loss / (double)count);
    results[1] = (float)metrics.correct / (float)count;
    fwrite(results, sizeof(float), 2 + count * MODEL_DRIVER_CLASSES, stdout);
    move_weights(backend->config.model, parameters, stdout);
}

static void run(backend_create_fn *create, const struct backend_config *config)
{
    struct backend *backend;
    struct error err;
    model_driver_check(create(config, &backend, &err), &err);
    float *parameters = ALLOC_ARRAY(float, config->model->buffer_floats);
    move_weights(config->model, parameters, stdin);
    model_driver_check(backend_write(backend, BUFFER_PARAMETERS, parameters, &err), &err);
    for (int32_t count; fread(&count, sizeof count, 1, stdin) == 1;)
        run_step(backend, (size_t)count, parameters);
    free(parameters);
    backend_destroy(backend);
}

int main(int argc, char **argv)
{
    static const char *const backends[] = {"plain", "cpu", NULL};
    static struct model model;
    struct backend_config config = {.model = &model, .batch_max = BATCH_MAX, .threads = 2};
    int backend = 0, optimizer = 0;

    log_init("parity_driver", false);
    struct flags *flags = flags_create("parity_driver", "[OPTIONS]", "Trains on standard input.");
    flags_choice(flags, "backend", &backend, backends, "the back end");
    flags_choice(flags, "optimizer", &optimizer, optimizer_names, "the update rule");
    flags_double(flags, "learning_rate", &config.optimizer.learning_rate, 0, 1, "its step size");
    model_driver_parse(flags, argc, argv, &model);

    config.optimizer.kind = (enum optimizer_kind)optimizer;
    run(backend ? cpu_backend_create : plain_backend_create, &config);
    return EXIT_SUCCESS;
}
