/* The choices that only the tuned back end makes: fusions, forks, views, slices and pieces. */
#include "common/base/cpu.h"
#include "tests/support/backend_suite.h"
#include "tests/support/graph_words.h"
#include "tests/support/unit.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/backend/plain/plain.h"
#include "trainer/backend/simd/kernels.h"

/* Of a tensor's largest value. Plain C adds thousands of terms one after another. */
#define LONG_SUM_TOLERANCE 2e-4

#define FLATTEN .kind = LAYER_FLATTEN
#define POOL_2 LAYER_MAX_POOL, WINDOW(2, 2)
#define HEAD LAYER_DENSE, .units = 3, SOFTMAX

/* Odd sides, so that pooling drops a row and a column that the statistics count. */
static const struct layer pooled_norm[] = {
    {LAYER_CONV, .units = 19, WINDOW(1, 1), RELU}, {NORM}, {POOL_2, RELU}, {FLATTEN}, {HEAD}};

static const struct layer curved_norms[] = {
    {LAYER_DENSE, .units = 19, .no_bias = true},
    {NORM},
    {ACTIVATE(ELU), .alpha = 0.7F},
    {NORM, .frozen = true},
    {ACTIVATE(TANH)},
    {HEAD},
};

static const struct layer pooled_convs[] = {
    {LAYER_CONV, .units = 5, SAME_3, RELU},
    {POOL_2},
    {LAYER_CONV, .units = 4, WINDOW(2, 3), .padding = {0, 2, 3, 0}, .frozen = true},
    {POOL_2, RELU},
    {LAYER_CONV, .units = 3, SAME_3, .no_bias = true},
    {POOL_2},
    {FLATTEN},
    {HEAD},
};

/* Every kind of op reads value 1, directly or through a view. */
static const struct layer forks[] = {
    {LAYER_CONV, .units = 4, WINDOW(1, 1), RELU},
    {POOL_2},
    {FROM(1), FLATTEN},
    {LAYER_DENSE, .units = 16, RELU},
    {LAYER_RESHAPE, .output = {2, 2, 4}, .rank = 3},
    {LAYER_CONV, FROM(1), .units = 4, WINDOW(2, 2), STRIDE(2, 3), .padding = {0, 0, 1, 0}},
    {LAYER_DEPTHWISE, FROM(1), .units = 1, WINDOW(3, 3), .frozen = true},
    {FROM(1), NORM, .frozen = true, RELU},
    {POOL_2},
    {LAYER_ADD, FROM(2, 5, 6, 7, 9), RELU},
    {LAYER_PAD, .padding = {1, 1, 1, 1}, RELU},
    {LAYER_PERMUTE, FROM(1), .axes = {1, 0, 2}, RELU},
    {LAYER_RESCALE, FROM(1), .scale = -2, .offset = 0.5F, RELU},
    {LAYER_DROPOUT, FROM(1), .rate = 0.5F, RELU},
    {LAYER_ADD, FROM(1)},
    {LAYER_CONCATENATE, FROM(1, 11, 12, 13, 14, 15), .axis = 2, RELU},
    {LAYER_AVERAGE_POOL, WINDOW(4, 4), RELU},
    {FLATTEN, RELU},
    {HEAD},
};

static const struct layer sliced[] = {
    {LAYER_CONV, .units = 8, WINDOW(2, 2), STRIDE(2, 1), .no_bias = true, RELU},
    {FLATTEN},
    {LAYER_DENSE, .units = 96, .frozen = true, RELU},
    {LAYER_DENSE, .units = 96, .no_bias = true},
    {LAYER_ADD, FROM(3, 4)},
    {HEAD},
};

/* Wide enough that a task has several pieces, and that the statistics take several runs. */
static const struct layer pieces[] = {
    {LAYER_DEPTHWISE, .units = 17, WINDOW(1, 1)},
    {ACTIVATE(TANH)},
    {NORM},
    {LAYER_ADD, FROM(2, 3)},
    {LAYER_CONV, .units = 2, WINDOW(1, 1), STRIDE(5, 5)},
    {FLATTEN},
    {HEAD},
};

/* Nothing after these has a threshold, which their rounding could cross. */
static const struct layer winograd[] = {
    {LAYER_CONV, .units = 16, WINDOW(1, 1), RELU},
    {LAYER_CONV, .units = 17, SAME_3},
    {LAYER_CONV, .units = 16, SAME_3, .frozen = true},
    {LAYER_CONV, .units = 17, SAME_3, .no_bias = true},
    {LAYER_ADD, FROM(2, 4)},
    {FLATTEN},
    {HEAD},
};

static const struct layer winograd_pieces[] = {
    {LAYER_CONV, .units = 16, SAME_3}, {LAYER_AVERAGE_POOL, WINDOW(4, 4)}, {FLATTEN}, {HEAD}};

/* Sums of squares in float32 would lose the whole of this variance. */
static const struct layer far_from_zero[] = {
    {LAYER_RESCALE, .scale = 255, .offset = 65536}, {NORM}, {FLATTEN}, {HEAD}};

static const struct layer shared_partials[] = {
    {LAYER_CONV, .units = 260, WINDOW(1, 1)},
    {LAYER_CONV, .units = 257, WINDOW(1, 1)},
    {LAYER_RESCALE, .scale = 0.25F},
    {FLATTEN},
    {HEAD},
};

/* More rows, columns and steps than a product takes at a time. */
static const struct layer large_kernels[] = {
    {LAYER_CONV, .units = 33, WINDOW(1, 1), RELU},
    {LAYER_CONV, .units = 131, WINDOW(2, 2), STRIDE(2, 2), .padding = {1, 0, 0, 1}},
    {LAYER_CONV, .units = 43, WINDOW(3, 1), STRIDE(3, 4), .frozen = true, .no_bias = true},
    {LAYER_CONV, .units = 70, WINDOW(2, 3), RELU},
    {FLATTEN},
    {HEAD},
};
static const struct layer large_kernel_and_image[] = {
    {LAYER_CONV, .units = 130, WINDOW(1, 1)}, {FLATTEN}, {HEAD}};

static const struct trial_spec specs[] = {
    {"pooled norm", {5, 7, 2}, 3, 9, GRAPH(pooled_norm)},
    {"curved norms", {1, 1, 20}, 3, 18, GRAPH(curved_norms)},
    {"pooled convolutions", {9, 11, 2}, 3, 3, GRAPH(pooled_convs)},
    {"forks", {4, 4, 3}, 3, 3, GRAPH(forks)},
    {"sliced", {8, 5, 1}, 3, 5, GRAPH(sliced)},
    {"shared partials", {1, 2, 255}, 3, 2, GRAPH(shared_partials)},
};

static const struct trial_spec large_specs[] = {
    {"pieces", {40, 37, 1}, 3, 9, GRAPH(pieces)},
    {"winograd", {4, 8, 2}, 3, 3, GRAPH(winograd)},
    {"winograd in pieces", {40, 40, 16}, 3, 9, GRAPH(winograd_pieces)},
    {"large kernels", {27, 27, 1}, 3, 9, GRAPH(large_kernels)},
    {"large kernel and image", {20, 20, 127}, 3, 2, GRAPH(large_kernel_and_image)},
    {"far from zero", {6, 6, 2}, 3, 4, GRAPH(far_from_zero)},
};

static bool choose_level(enum cpu_level level)
{
    setenv("MILLRACE_CPU", cpu_level_name(level), 1);
    return cpu_level() == level;
}

static int forget_level(void **state)
{
    (void)state;
    return unsetenv("MILLRACE_CPU");
}

UNIT_TEST(fusions_forks_and_slices_match_plain_c)
{
    struct error err;
    for (enum cpu_level level = CPU_PLAIN; level <= CPU_AVX512 && choose_level(level); level++)
        assert_ok(backend_suite_run_specs(specs, COUNT_OF(specs), cpu_backend_create, 2, &err),
                  &err);
}

struct outcome {
    float *gradients;
    struct metrics metrics;
};

static struct outcome differentiate(const struct trial *trial, backend_create_fn *create,
                                    size_t threads)
{
    struct backend *backend;
    struct error err;
    struct outcome outcome = {.gradients = ALLOC_ARRAY(float, trial->model.buffer_floats)};
    struct batch batch = trial_batch(trial, 0, trial->batch_max, DTYPE_UINT8);
    assert_ok(
        trial_open(trial, create, (struct backend_config){.threads = threads}, &backend, &err),
        &err);
    assert_ok(backend_run(backend, PASS_GRADIENTS, &batch, &err), &err);
    assert_ok(backend_read(backend, BUFFER_GRADIENTS, outcome.gradients, &err), &err);
    assert_ok(backend_read_metrics(backend, &outcome.metrics, &err), &err);
    backend_destroy(backend);
    return outcome;
}

static void expect_close(const char *name, const float *expected, const float *got, struct range at)
{
    float largest = 0;
    for (size_t i = at.first; i < at.first + at.count; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (size_t i = at.first; i < at.first + at.count; i++)
        if (!(fabsf(got[i] - expected[i]) <= LONG_SUM_TOLERANCE * largest))
            fail_msg("%s: gradient %zu is %.9g, not %.9g", name, i, got[i], expected[i]);
}

static void check_large(const struct trial_spec *spec)
{
    struct trial *trial = trial_create(spec, 1, false);
    struct outcome expected = differentiate(trial, plain_backend_create, 1);
    struct outcome got = differentiate(trial, cpu_backend_create, 1);
    struct outcome shared = differentiate(trial, cpu_backend_create, 4);
    assert_int_equal(got.metrics.examples, trial->batch_max);
    assert_true(fabs(got.metrics.loss / expected.metrics.loss - 1) < LONG_SUM_TOLERANCE);
    for (size_t i = 0; i < trial->model.layer_count; i++)
        for (enum weight_role role = 0; role < WEIGHT_ROLES; role++)
            expect_close(spec->layers, expected.gradients, got.gradients,
                         layer_weights(&trial->model.layers[i], role));
    /* One thread and four cut the batch into the same tasks. */
    assert_memory_equal(got.gradients, shared.gradients,
                        trial->model.buffer_floats * sizeof(float));
    free(shared.gradients);
    free(got.gradients);
    free(expected.gradients);
    trial_destroy(trial);
}

UNIT_TEST(long_sums_match_plain_c_and_repeat_exactly)
{
    for (size_t i = 0; i < COUNT_OF(large_specs); i++)
        check_large(&large_specs[i]);
}

static void check_curve(const struct kernels *kernels, enum activation activation, float x)
{
    const float alpha = 0.3F;
    float expected = activation_value(activation, alpha, x), y, slope = 1;
    kernels->activate(activation, alpha, 1, &x, &y);
    kernels->activate_backward(activation, alpha, 1, &x, &slope, &slope);
    if (!isfinite(expected)) {
        assert_true(isnan(expected) ? isnan(y) : y == expected);
        return;
    }
    float expected_slope = activation_slope(activation, alpha, x, expected);
    if (!(fabsf(y - expected) <= 1e-6F * fmaxf(1, fabsf(expected)) &&
          fabsf(slope - expected_slope) <= 2e-6F * fmaxf(1, fabsf(expected_slope))))
        fail_msg("activation %d at %g: %.9g and %.9g, not %.9g and %.9g", (int)activation, x, y,
                 slope, expected, expected_slope);
}

static void check_curves(const struct kernels *kernels)
{
    static const float far[] = {1e-20F, 1e-4F, 30, 87, 88.5F, 90, 1e3F, 1e30F, NAN};
    for (enum activation activation = 0; activation < ACTIVATION_COUNT; activation++) {
        for (int step = -320; activation != ACTIVATION_SOFTMAX && step <= 320; step++)
            check_curve(kernels, activation, (float)step / 16);
        for (size_t i = 0; activation != ACTIVATION_SOFTMAX && i < COUNT_OF(far); i++) {
            check_curve(kernels, activation, far[i]);
            check_curve(kernels, activation, -far[i]);
        }
    }
}

UNIT_TEST(vector_activations_follow_their_formulas_at_corners_and_extremes)
{
    check_curves(&kernels_portable);
#ifdef __x86_64__
    if (cpu_level() >= CPU_AVX2)
        check_curves(&kernels_avx2);
    if (cpu_level() >= CPU_AVX512)
        check_curves(&kernels_avx512);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(fusions_forks_and_slices_match_plain_c, forget_level),
        cmocka_unit_test(long_sums_match_plain_c_and_repeat_exactly),
        cmocka_unit_test(vector_activations_follow_their_formulas_at_corners_and_extremes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
