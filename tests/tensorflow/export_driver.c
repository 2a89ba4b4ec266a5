/* Exports a model with seeded weights, for test_exports.py to load.
 *
 * Reads float32 images until its input ends, and writes our probabilities for each. */
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "tests/support/model_driver.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/export/export.h"

/* Biases start as zeros, which would hide their loss. */
static float *make_parameters(const struct model *model)
{
    float *parameters = ALLOC_ARRAY(float, model->buffer_floats);
    model_initialize(model, 1, parameters);
    struct random random = {1};
    for (size_t i = 0; i < model->layer_count; i++)
        for (size_t at = 0; at < model->layers[i].bias.count; at++)
            parameters[model->layers[i].bias.first + at] = (random_float(&random) - 0.3F) / 4;
    return parameters;
}

static void predict(const struct model *model, const float *parameters)
{
    struct backend_config config = {.model = model, .batch_max = 1, .threads = 1};
    struct backend *backend;
    struct error err;
    model_driver_check(cpu_backend_create(&config, &backend, &err), &err);
    model_driver_check(backend_write(backend, BUFFER_PARAMETERS, parameters, &err), &err);
    size_t size = shape_size(model->input);
    float *image = ALLOC_ARRAY(float, size), probabilities[MODEL_DRIVER_CLASSES];
    while (fread(image, sizeof(float), size, stdin) == size) {
        struct batch batch = {1, 1, DTYPE_FLOAT32, 1, .images = image};
        model_driver_check(backend_run(backend, PASS_EVALUATE, &batch, &err), &err);
        model_driver_check(backend_read_predictions(backend, probabilities, &err), &err);
        fwrite(probabilities, sizeof(float), MODEL_DRIVER_CLASSES, stdout);
    }
    free(image);
    backend_destroy(backend);
}

int main(int argc, char **argv)
{
    static struct model model;
    const char *folder = "export";

    log_init("export_driver", false);
    struct flags *flags = flags_create("export_driver", "[OPTIONS]", "Exports and predicts.");
    flags_string(flags, "export_dir", "DIR", &folder, "as for millrace-trainer");
    model_driver_parse(flags, argc, argv, &model);

    struct error err;
    float *parameters = make_parameters(&model);
    model_driver_check(export_write(folder, &model, NULL, parameters, &err), &err);
    predict(&model, parameters);
    free(parameters);
    return EXIT_SUCCESS;
}
