#include <math.h>

#include "common/base/alloc.h"
#include "tests/support/unit.h"
#include "trainer/model/layer_list.h"

static const struct shape digit = {28, 28, 1};
static struct model model;

UNIT_TEST(the_reference_has_the_parameters_that_keras_counts)
{
    struct error err;
    assert_ok(layer_list_parse(LAYER_LIST_REFERENCE, digit, 10, &model, &err), &err);
    assert_int_equal(model.layer_count, 5);
    assert_int_equal(model.parameter_count, 347146);
    assert_int_equal(model_classes(&model), 10);
}

UNIT_TEST(windows_activations_and_spaces_are_understood)
{
    struct error err;
    assert_ok(layer_list_parse(" conv:4:3x5:linear, pool:3x2 ,flatten,dense:7:relu", digit, 2,
                               &model, &err),
              &err);
    assert_int_equal(model.layers[0].activation, ACTIVATION_LINEAR);
    assert_int_equal(model.layers[1].output.height, 8);
    assert_int_equal(model.layers[1].output.width, 12);
    assert_int_equal(model.layers[3].activation, ACTIVATION_RELU);
    assert_int_equal(model.layers[3].kernel.count, 8 * 12 * 4 * 7);
}

UNIT_TEST(a_wrong_list_names_the_layer_and_the_cause)
{
    static const char *const cases[][2] = {
        {"flatten,lstm:3", "layer 2, 'lstm:3': expected conv:"},
        {"conv:32", "expected"},
        {"conv:0:3", "expected"},
        {"conv:-1:3", "expected"},
        {"pool:2x", "expected"},
        {"flatten,dense:8:tanh", "expected"},
        {"flatten,", "layer 2, ''"},
        {"conv:8:29", "29x29 window does not fit its 28x28 input"},
        {"dense:8", "put flatten before it"},
        {"conv:8:3", "the softmax layer after the list: its input is 26x26x8"},
        {"conv:99999999999999999999999:3", "from 1 to 268435456 values"},
        {"flatten,dense:2000000", "1073741824 parameters"},
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_not_equal(layer_list_parse(cases[i][0], digit, 10, &model, &err), STATUS_OK);
        assert_contains(err.message, cases[i][1]);
    }
}

UNIT_TEST(layers_are_limited)
{
    struct layer flatten = {.kind = LAYER_FLATTEN};
    struct error err;
    model = (struct model){.input = digit};
    for (int i = 0; i < MODEL_LAYERS_MAX; i++)
        assert_ok(model_add(&model, flatten, &err), &err);
    assert_fails(model_add(&model, flatten, &err), &err, STATUS_LIMIT, "1024 layers");
}

static void assert_uniform(const float *parameters, struct range kernel, double fans)
{
    double limit = sqrt(6 / fans), sum = 0, largest = 0;
    for (size_t i = kernel.first; i < kernel.first + kernel.count; i++) {
        sum += parameters[i];
        largest = fmax(largest, fabsf(parameters[i]));
    }
    assert_true(largest <= limit * 1.0001 && largest > limit * 0.97);
    assert_true(fabs(sum) < 3 * limit * sqrt((double)kernel.count));
}

UNIT_TEST(weights_start_glorot_uniform_and_follow_the_seed)
{
    struct error err;
    assert_ok(layer_list_parse(LAYER_LIST_REFERENCE, digit, 10, &model, &err), &err);
    float *parameters = ALLOC_ARRAY(float, model.buffer_floats);
    model_initialize(&model, 1, parameters);
    assert_uniform(parameters, model.layers[0].kernel, 9 + 9 * 32);
    assert_uniform(parameters, model.layers[3].kernel, 5408 + 64);
    assert_uniform(parameters, model.layers[4].kernel, 64 + 10);
    assert_true(parameters[model.layers[3].bias.first] == 0);

    float first = parameters[0];
    model_initialize(&model, 2, parameters);
    assert_true(parameters[0] != first);
    model_initialize(&model, 1, parameters);
    assert_true(parameters[0] == first);
    free(parameters);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_has_the_parameters_that_keras_counts),
        cmocka_unit_test(windows_activations_and_spaces_are_understood),
        cmocka_unit_test(a_wrong_list_names_the_layer_and_the_cause),
        cmocka_unit_test(layers_are_limited),
        cmocka_unit_test(weights_start_glorot_uniform_and_follow_the_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
