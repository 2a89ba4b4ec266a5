#include "common/base/alloc.h"
#include "common/base/cpu.h"
#include "tests/support/backend_suite.h"
#include "tests/support/trial.h"
#include "tests/support/unit.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/model/layer_list.h"

static const struct trial_spec reference = {LAYER_LIST_REFERENCE, {28, 28, 1}, 10, .batch_max = 9};

static void run_suite_at(enum cpu_level level)
{
    setenv("MILLRACE_CPU", cpu_level_name(level), 1);
    if (cpu_level() != level)
        skip();
    static const size_t threads[] = {1, 2, 7};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_ok(backend_suite_run(cpu_backend_create, threads[i], &err), &err);
        assert_ok(backend_suite_run_graphs(cpu_backend_create, threads[i], &err), &err);
    }
}

static int forget_level(void **state)
{
    (void)state;
    return unsetenv("MILLRACE_CPU");
}

UNIT_TEST(portable_kernels_match_plain_c)
{
    run_suite_at(CPU_PLAIN);
}

UNIT_TEST(avx2_kernels_match_plain_c)
{
    run_suite_at(CPU_AVX2);
}

UNIT_TEST(avx512_kernels_match_plain_c)
{
    run_suite_at(CPU_AVX512);
}

static enum status create_with_a_wrong_rate(const struct backend_config *config,
                                            struct backend **out, struct error *err)
{
    struct backend_config wrong = *config;
    wrong.optimizer.learning_rate *= 1.01;
    return cpu_backend_create(&wrong, out, err);
}

UNIT_TEST(the_suite_catches_an_error_of_one_percent)
{
    struct error err;
    assert_fails(backend_suite_run(create_with_a_wrong_rate, 1, &err), &err, STATUS_BAD_DATA,
                 "training");
}

static float *train(const struct trial *trial, size_t threads, enum dtype type)
{
    struct backend *backend;
    struct error err;
    struct backend_config config = {.optimizer = {OPTIMIZER_ADAM, .learning_rate = 0.001},
                                    .threads = threads};
    assert_ok(trial_open(trial, cpu_backend_create, config, &backend, &err), &err);
    for (size_t first = 0; first < 4; first++) {
        struct batch batch = trial_batch(trial, first, trial->batch_max - first, type);
        assert_ok(backend_run(backend, PASS_TRAIN, &batch, &err), &err);
    }
    float *parameters = ALLOC_ARRAY(float, trial->model.buffer_floats);
    assert_ok(backend_read(backend, BUFFER_PARAMETERS, parameters, &err), &err);
    backend_destroy(backend);
    return parameters;
}

UNIT_TEST(bits_depend_on_neither_timing_nor_the_image_type)
{
    struct trial *trial = trial_create(&reference, 1, false);
    size_t bytes = trial->model.buffer_floats * sizeof(float);
    float *first = train(trial, 5, DTYPE_UINT8);
    assert_memory_not_equal(first, trial->parameters, bytes);
    for (int run = 0; run < 4; run++) {
        float *again = train(trial, 5, run % 2 ? DTYPE_UINT8 : DTYPE_FLOAT32);
        assert_true(memcmp((void *)first, (void *)again, bytes) == 0);
        free(again);
    }
    free(first);
    trial_destroy(trial);
}

static enum status lose_a_rank(void *context, float *gradients, size_t count, struct error *err)
{
    (void)context, (void)gradients, (void)count;
    return error_set(err, STATUS_UNAVAILABLE, "a rank is gone");
}

UNIT_TEST(a_failed_exchange_and_a_wrong_label_are_errors)
{
    struct trial *trial = trial_create(&reference, 1, false);
    struct backend_config config = {.threads = 2,
                                    .exchange = &(struct exchange){.start = lose_a_rank}};
    struct backend *backend;
    struct error err;
    assert_ok(trial_open(trial, cpu_backend_create, config, &backend, &err), &err);
    struct batch batch = trial_batch(trial, 0, 2, DTYPE_UINT8);
    assert_fails(backend_run(backend, PASS_TRAIN, &batch, &err), &err, STATUS_UNAVAILABLE, "gone");
    trial->labels[1] = 10;
    assert_fails(backend_run(backend, PASS_EVALUATE, &batch, &err), &err, STATUS_BAD_DATA,
                 "label 10 is not from 0 to 9");
    backend_destroy(backend);
    trial_destroy(trial);
}

UNIT_TEST(a_batch_beyond_any_memory_is_refused)
{
    struct trial *trial = trial_create(&reference, 1, false);
    struct backend_config config = {.model = &trial->model, .batch_max = 1ULL << 40, .threads = 1};
    struct backend *backend;
    struct error err;
    assert_fails(cpu_backend_create(&config, &backend, &err), &err, STATUS_LIMIT, "smaller batch");
    trial_destroy(trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(portable_kernels_match_plain_c, forget_level),
        cmocka_unit_test_teardown(avx2_kernels_match_plain_c, forget_level),
        cmocka_unit_test_teardown(avx512_kernels_match_plain_c, forget_level),
        cmocka_unit_test(the_suite_catches_an_error_of_one_percent),
        cmocka_unit_test(bits_depend_on_neither_timing_nor_the_image_type),
        cmocka_unit_test(a_failed_exchange_and_a_wrong_label_are_errors),
        cmocka_unit_test(a_batch_beyond_any_memory_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
