#include "common/base/alloc.h"
#include "tests/support/graphs.h"
#include "tests/support/unit.h"
#include "trainer/backend/plain/plain.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/model/layer_list.h"

#define LAYERS "conv:2:2x1:linear,pool:2,flatten,dense:3"

static struct model model;

static struct backend *new_backend(void)
{
    struct error err;
    assert_ok(layer_list_parse(LAYERS, (struct shape){4, 4, 1}, 2, &model, &err), &err);
    struct backend_config config = {.model = &model,
                                    .optimizer = {OPTIMIZER_ADAM, .learning_rate = 0.1},
                                    .batch_max = 1,
                                    .threads = 1};
    struct backend *backend;
    assert_ok(plain_backend_create(&config, &backend, &err), &err);
    return backend;
}

static struct checkpoint sealed(struct backend *backend)
{
    struct error err;
    struct run_state so_far = {
        .steps = 7, .partial.metrics = {0.1, 1, 3}, .position = "here", .position_size = 4};
    history_add(&so_far.history, &(struct epoch_result){.training.metrics = {1.0 / 3, 2, 5}});
    json_t *recipe = json_pack("{ss}", "--seed", "1");
    struct checkpoint checkpoint;
    assert_ok(checkpoint_capture(backend, &so_far, recipe, &checkpoint, &err), &err);
    assert_ok(checkpoint_seal(&checkpoint, &err), &err);
    json_decref(recipe);
    run_state_free(&so_far);
    return checkpoint;
}

static struct checkpoint sealed_sample(struct backend *backend)
{
    struct error err;
    const float image[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const struct batch batch = {1, 1, DTYPE_FLOAT32, 1, image, .labels = &(int32_t){1}};
    assert_ok(backend_initialize(backend, 1, &err), &err);
    assert_ok(backend_run(backend, PASS_TRAIN, &batch, &err), &err);
    return sealed(backend);
}

static enum status decode(const struct bundle *files, struct checkpoint *out, struct error *err)
{
    *out = (struct checkpoint){0};
    bytes_append(&out->bundle.index, files->index.data, files->index.size);
    bytes_append(&out->bundle.data, files->data.data, files->data.size);
    return checkpoint_decode(out, "sample", err);
}

static void assert_same_buffer(struct backend *a, struct backend *b, enum buffer buffer)
{
    struct error err;
    size_t count = a->config.model->buffer_floats;
    float *x = ALLOC_ARRAY(float, count), *y = ALLOC_ARRAY(float, count);
    assert_ok(backend_read(a, buffer, x, &err), &err);
    assert_ok(backend_read(b, buffer, y, &err), &err);
    assert_memory_equal(x, y, count * sizeof *x);
    free(y);
    free(x);
}

UNIT_TEST(everything_comes_back)
{
    struct error err;
    struct backend *before = new_backend(), *after = new_backend();
    struct checkpoint saved = sealed_sample(before), loaded;
    assert_ok(decode(&saved.bundle, &loaded, &err), &err);
    assert_ok(checkpoint_restore_weights(&loaded, after, &err), &err);
    assert_ok(checkpoint_restore_optimizer(&loaded, after, &err), &err);

    assert_same_buffer(before, after, BUFFER_PARAMETERS);
    assert_same_buffer(before, after, BUFFER_SLOT_0);
    assert_same_buffer(before, after, BUFFER_SLOT_1);
    assert_int_equal(after->updates, 1);
    assert_int_equal(loaded.state.steps, 7);
    assert_true(loaded.state.partial.metrics.loss == 0.1);
    assert_true(loaded.state.history.epochs[0].training.metrics.loss == 1.0 / 3);
    assert_string_equal((char *)loaded.state.position, "here");
    assert_true(json_equal(loaded.recipe, saved.recipe));
    checkpoint_free(&loaded);
    checkpoint_free(&saved);
    backend_destroy(after);
    backend_destroy(before);
}

static void assert_resumes(const struct trial *trial, enum optimizer_kind kind)
{
    struct error err;
    struct backend_config config = {.optimizer = {kind, 0.01, 0.9}, .threads = 1};
    struct backend *before, *after;
    assert_ok(trial_open(trial, plain_backend_create, config, &before, &err), &err);
    assert_ok(trial_open(trial, plain_backend_create, config, &after, &err), &err);
    struct batch batch = trial_batch(trial, 0, trial->batch_max, DTYPE_FLOAT32);
    assert_ok(backend_run(before, PASS_TRAIN, &batch, &err), &err);

    struct checkpoint saved = sealed(before), loaded;
    assert_ok(decode(&saved.bundle, &loaded, &err), &err);
    assert_ok(checkpoint_restore_weights(&loaded, after, &err), &err);
    assert_ok(checkpoint_restore_optimizer(&loaded, after, &err), &err);
    assert_ok(backend_run(before, PASS_TRAIN, &batch, &err), &err);
    assert_ok(backend_run(after, PASS_TRAIN, &batch, &err), &err);
    assert_same_buffer(before, after, BUFFER_PARAMETERS);
    checkpoint_free(&loaded);
    checkpoint_free(&saved);
    backend_destroy(after);
    backend_destroy(before);
}

UNIT_TEST(every_graph_goes_on_with_the_same_bits_under_every_optimizer)
{
    for (size_t i = 0; i < graph_spec_count; i++) {
        struct trial *trial = trial_create(&graph_specs[i], i, false);
        for (enum optimizer_kind kind = 0; kind < OPTIMIZER_KINDS; kind++)
            assert_resumes(trial, kind);
        trial_destroy(trial);
    }
}

static bool is_damaged(const struct bundle *files)
{
    struct error err;
    struct checkpoint loaded;
    enum status st = decode(files, &loaded, &err);
    checkpoint_free(&loaded);
    return st == STATUS_BAD_DATA;
}

/* The index's footer pads its two handles with zeros that nothing reads. */
static bool is_padding(const struct bytes *index, size_t at)
{
    return at + 48 >= index->size && at + 8 < index->size && index->data[at] == 0;
}

UNIT_TEST(every_flipped_bit_and_every_cut_is_damage)
{
    struct backend *backend = new_backend();
    struct checkpoint saved = sealed_sample(backend);
    struct bytes *files[] = {&saved.bundle.index, &saved.bundle.data};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct bytes *file = files[i];
        for (size_t at = 0, whole = file->size; at < whole; at++) {
            bool unread = i == 0 && is_padding(file, at);
            file->data[at] ^= (uint8_t)(1 << at % 8);
            if (!unread && !is_damaged(&saved.bundle))
                unit_fail("a flip at byte %zu of file %zu passed", at, i);
            file->data[at] ^= (uint8_t)(1 << at % 8);
            file->size = at;
            assert_true(is_damaged(&saved.bundle));
            file->size = whole;
        }
    }
    assert_false(is_damaged(&saved.bundle));
    checkpoint_free(&saved);
    backend_destroy(backend);
}

UNIT_TEST(a_model_is_described_as_it_was_given)
{
    backend_destroy(new_backend());
    char *text = layer_list_format(&model);
    assert_string_equal(text, LAYERS);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_comes_back),
        cmocka_unit_test(every_graph_goes_on_with_the_same_bits_under_every_optimizer),
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_damage),
        cmocka_unit_test(a_model_is_described_as_it_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
