/* A Keras architecture. Any text is refused, or gives a model that can take a step. */
#include <string.h>

#include "common/base/alloc.h"
#include "tests/fuzz/support/input.h"
#include "tests/fuzz/target.h"
#include "tests/support/keras_samples.h"
#include "trainer/backend/plain/plain.h"
#include "trainer/keras/keras.h"

/* Larger models are sound, but slow. */
enum {
    WORK_MAX = 20000
};

static bool is_quick(const struct model *model)
{
    double work = (double)shape_size(model->input) + (double)model->buffer_floats;
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        double window = 1 + (double)layer->window_height * (double)layer->window_width;
        work += layer_forward_flops(layer) + window * (double)shape_size(layer->output);
    }
    return work <= WORK_MAX;
}

static void take_step(const struct model *model)
{
    struct backend_config config = {.model = model, .batch_max = 1, .threads = 1};
    struct backend *backend;
    struct error err;
    float *example = ALLOC_ARRAY(float, shape_size(model->input));
    struct batch batch = {
        1, 1, DTYPE_FLOAT32, .images = example, .labels = &(int32_t){0}, .keys = &(uint64_t){0}};
    ASSERT(plain_backend_create(&config, &backend, &err) == STATUS_OK);
    ASSERT(backend_initialize(backend, 0, &err) == STATUS_OK);
    ASSERT(backend_run(backend, PASS_TRAIN, &batch, &err) == STATUS_OK);
    backend_destroy(backend);
    free(example);
}

bool target_run(struct span input)
{
    static struct model model;
    struct bytes text = bytes_exactly(input);
    *bytes_extend(&text, 1) = '\0';
    struct error err;
    bool sound =
        keras_build_model((const char *)text.data, KERAS_OWN_LOSS, &model, &err) == STATUS_OK;
    ASSERT(sound || err.message[0]);
    if (sound && is_quick(&model))
        take_step(&model);
    bytes_free(&text);
    return sound;
}

void target_seeds(target_seed_fn *add)
{
    const char *const samples[] = {keras_1_sample, keras_2_sample, keras_3_sample};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        char *text = keras_sample_text(samples[i]);
        struct bytes seed = {0};
        bytes_append(&seed, text, strlen(text));
        add(&seed);
        free(text);
    }
}
