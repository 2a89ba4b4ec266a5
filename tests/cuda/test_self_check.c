/* The start-up check on graphs: it must pass a sound device, and refuse one that is slightly off.
 */
#include "tests/cuda/standin/standin.h"
#include "tests/support/graph_words.h"
#include "tests/support/graphs.h"
#include "tests/support/unit.h"
#include "trainer/backend/cuda/plugin.h"
#include "trainer/backend/self_check.h"

static struct model model;
static struct error err;

static int set_up(void **state __attribute__((unused)))
{
    standin_reset();
    return 0;
}

static enum status check(const struct model *checked, enum optimizer_kind kind, double tolerance)
{
    struct backend_config config = {
        checked, {kind, 0.01, 0.9}, .batch_max = SELF_CHECK_SMALL_BATCH};
    struct cuda_options options = {.repeatable = true, .tf32 = tolerance == SELF_CHECK_TF32};
    struct backend *backend;
    assert_ok(millrace_cuda_plugin.create(&config, &options, &backend, &err), &err);
    enum status st = self_check(backend, tolerance, &err);
    backend_destroy(backend);
    assert_string_equal(standin.complaint, "");
    return st;
}

UNIT_TEST(the_small_models_have_every_kind_of_layer_and_pass_with_every_optimizer)
{
    unsigned kinds = 1U << LAYER_RESHAPE; /* which is a flatten to any back end */
    for (size_t which = 0; which < SELF_CHECK_SMALL_MODELS; which++) {
        self_check_small_model(which, &model);
        for (size_t i = 0; i < model.layer_count; i++)
            kinds |= 1U << model.layers[i].kind;
        for (enum optimizer_kind kind = 0; kind < OPTIMIZER_KINDS; kind++)
            assert_ok(check(&model, kind, SELF_CHECK_SMALL_MODEL), &err);
    }
    assert_int_equal(kinds, (2U << LAYER_INPUT) - 1);
}

UNIT_TEST(the_small_graph_shows_a_call_that_is_one_percent_off)
{
    static const char *const calls[] = {"cudnnConvolutionForward", "cudnnConvolutionBackwardData",
                                        "cudnnConvolutionBackwardFilter", "cublasSgemm_v2"};
    self_check_small_model(1, &model);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        standin.settings.miscomputed = calls[i];
        assert_int_equal(check(&model, OPTIMIZER_SGD, SELF_CHECK_SMALL_MODEL), STATUS_BAD_DATA);
    }
}

UNIT_TEST(every_graph_passes_with_tf32)
{
    for (size_t i = 0; i < graph_spec_count; i++) {
        struct trial *trial = trial_create(&graph_specs[i], i, false);
        assert_ok(check(&trial->model, OPTIMIZER_ADAM, SELF_CHECK_TF32), &err);
        trial_destroy(trial);
    }
}

/* Each normalisation sees three values, and cancels the bias before it. */
UNIT_TEST(a_model_that_magnifies_rounding_passes)
{
    model = (struct model){.input = {1, 1, 12}, .input_rank = 1};
    for (int block = 0; block < 24; block++) {
        assert_ok(model_add(&model, (struct layer){LAYER_DENSE, .units = 12}, &err), &err);
        assert_ok(model_add(&model, (struct layer){NORM, RELU}, &err), &err);
    }
    assert_ok(model_add(&model, (struct layer){LAYER_DENSE, .units = 3, SOFTMAX}, &err), &err);
    assert_ok(model_finish(&model, LOSS_CROSS_ENTROPY, &err), &err);
    assert_ok(check(&model, OPTIMIZER_ADAM, SELF_CHECK_TF32), &err);
    assert_ok(check(&model, OPTIMIZER_ADAM, SELF_CHECK_FLOAT32), &err);
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_small_models_have_every_kind_of_layer_and_pass_with_every_optimizer),
        CASE(the_small_graph_shows_a_call_that_is_one_percent_off),
        CASE(every_graph_passes_with_tf32),
        CASE(a_model_that_magnifies_rounding_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
