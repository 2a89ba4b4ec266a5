#include <stdio.h>

#include "common/base/alloc.h"
#include "tests/support/keras_samples.h"
#include "tests/support/scratch.h"
#include "trainer/keras/keras.h"
#include "trainer/model/layer_list.h"

#define LAYER(class, options) "{'class_name':'" class "','config':{" options "}}"
#define DENSE LAYER("Dense", "'units':3")
#define SIGMOID LAYER("Dense", "'units':3,'activation':'sigmoid'")

static struct model model, other;
static struct error err;

static enum status build(const char *sample, enum loss loss)
{
    char *text = keras_sample_text(sample);
    enum status st = keras_build_model(text, loss, &model, &err);
    free(text);
    return st;
}

static enum status build_chain(const char *shape, const char *layers, enum loss loss)
{
    char *sample = alloc_format(
        "{'class_name':'Sequential','config':[" LAYER("InputLayer", "'batch_shape':%s") ",%s]}",
        shape, layers);
    enum status st = build(sample, loss);
    free(sample);
    return st;
}

static enum status build_changed(const char *sample, const char *from, const char *to)
{
    const char *at = strstr(sample, from);
    ASSERT(at);
    char *changed = alloc_format("%.*s%s%s", (int)(at - sample), sample, to, at + strlen(from));
    enum status st = build(changed, KERAS_OWN_LOSS);
    free(changed);
    return st;
}

static size_t count_kind(enum layer_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < model.layer_count; i++)
        count += model.layers[i].kind == kind;
    return count;
}

static float *initial_weights(const struct model *of)
{
    float *weights = ALLOC_ARRAY(float, of->buffer_floats);
    model_initialize(of, 5, weights);
    return weights;
}

UNIT_TEST(the_reference_cnn_is_the_one_that_layers_gives)
{
    assert_ok(layer_list_parse(LAYER_LIST_REFERENCE, (struct shape){28, 28, 1}, 10, &other, &err),
              &err);
    float *expected = initial_weights(&other);
    const char *const samples[] = {keras_1_sample, keras_2_sample};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        assert_ok(build(samples[i], KERAS_OWN_LOSS), &err);
        assert_true(model_is_simple(&model));
        char *list = layer_list_format(&model);
        assert_string_equal(list, LAYER_LIST_REFERENCE);
        float *weights = initial_weights(&model);
        assert_memory_equal(weights, expected, other.buffer_floats * sizeof(float));
        free(weights);
        free(list);
    }
    free(expected);
}

UNIT_TEST(dropout_stays_on_where_keras_3_wrote_that_it_is_not_training)
{
    assert_ok(build_changed(keras_2_sample, "batch_input_shape", "batch_shape"), &err);
    assert_int_equal(count_kind(LAYER_DROPOUT), 1);
}

UNIT_TEST(inputs_come_first_and_in_the_order_of_their_keys)
{
    assert_ok(build(keras_3_sample, KERAS_OWN_LOSS), &err);
    assert_int_equal(shape_size(model.input), 3 + 60);
    assert_string_equal(model.layers[0].name, "extra");
    assert_string_equal(model.layers[1].name, "image");
    assert_int_equal(model.layers[1].first_value, 3);
}

UNIT_TEST(channels_move_once_and_come_back_only_where_their_order_shows)
{
    assert_ok(build(keras_3_sample, KERAS_OWN_LOSS), &err);
    assert_int_equal(count_kind(LAYER_PERMUTE), 2);

    const char *layers = LAYER("MaxPooling2D", "'data_format':'channels_first'") "," LAYER(
        "Flatten", "'data_format':'channels_first'") "," DENSE;
    assert_ok(build_chain("[null,3,8,8]", layers, KERAS_OWN_LOSS), &err);
    assert_int_equal(count_kind(LAYER_PERMUTE), 1);
    assert_ok(build_chain("[null,1,8,8]", layers, KERAS_OWN_LOSS), &err);
    assert_int_equal(count_kind(LAYER_PERMUTE), 0);
}

UNIT_TEST(the_loss_is_the_given_one_or_the_compiled_one_or_the_last_layers)
{
    assert_ok(build(keras_3_sample, LOSS_BINARY_CROSS_ENTROPY), &err);
    assert_int_equal(model.loss, LOSS_BINARY_CROSS_ENTROPY);
    assert_ok(build(keras_3_sample, KERAS_OWN_LOSS), &err);
    assert_int_equal(model.loss, LOSS_SQUARED_ERROR);
    assert_ok(build_chain("[null,4]", SIGMOID, KERAS_OWN_LOSS), &err);
    assert_int_equal(model.loss, LOSS_BINARY_CROSS_ENTROPY);
    assert_ok(build_chain("[null,4]", DENSE, KERAS_OWN_LOSS), &err);
    assert_int_equal(model.loss, LOSS_SQUARED_ERROR);
    assert_fails(build_changed(keras_3_sample, "MeanSquaredError", "Huber"), &err,
                 STATUS_UNSUPPORTED, "the loss \"Huber\" is not supported");
}

UNIT_TEST(probabilities_are_never_taken_for_logits)
{
    assert_ok(build_chain("[null,2,4]", SIGMOID "," LAYER("Flatten", ""), KERAS_OWN_LOSS), &err);
    assert_int_equal(model_head(&model).activation, ACTIVATION_SIGMOID);
    assert_int_equal(model.loss, LOSS_BINARY_CROSS_ENTROPY);
    assert_fails(build_chain("[null,4]", SIGMOID "," LAYER("Dropout", "'rate':0.5"),
                             LOSS_BINARY_CROSS_ENTROPY),
                 &err, STATUS_UNSUPPORTED, "to be the last layer");
}

UNIT_TEST(a_flaw_is_named_with_its_layer)
{
    static const char *const flaws[][3] = {
        {"'units':64", "'units':0", "layer 'hidden': units 0 is not supported"},
        {"'units':64,", "", "layer 'hidden': units is missing"},
        {"'units':64", "'units':64,'unheard_of':1", "layer 'hidden': unheard_of 1 is not"},
        {"'units':64", "'units':2000000", "layer 'hidden': a model may have 1073741824 param"},
        {"'rate':0.5", "'rate':1", "layer 'drop': rate 1 is not supported"},
        {"'training':false", "'training':true", "layer 'drop': the call's training true is not"},
        {"[3,3]", "[30,3]", "layer 'conv': its 30x3 window does not fit its 28x28 input"},
        {"[null,28,28,1]", "[null,28,28]", "layer 'conv': it needs 3 axes"},
        {"[null,28,28,1]", "[null,null,28,1]", "layer 'image': the shape [null, null, 28, 1]"},
        {"[null,28,28,1]", "[null,99999,99999,99999]", "an example may have"},
        {"[['image',0,0,{}]]", "[['pool',0,0,{}]]", "layer 'pool' depends on itself"},
        {"[['image',0,0,{}]]", "[['other',0,0,{}]]", "a layer 'other' that it does not have"},
        {"[['image',0,0,{}]]", "[['image',7,0,{}]]", "layer 'image' is not joined to an input"},
        {"[['image',0,0,{}]]", "[['image',0,0],['image',0,0]]", "takes one input, and has 2"},
        {"'name':'flat'", "'name':'pool'", "two layers are named 'pool'"},
        {"'Model'", "'Mine'", "its class is Mine"},
        {"'Model',", "'Model',\n,", "not valid JSON at line 2, column 1"},
    };
    for (size_t i = 0; i < COUNT_OF(flaws); i++) {
        assert_int_not_equal(build_changed(keras_2_sample, flaws[i][0], flaws[i][1]), STATUS_OK);
        assert_contains(err.message, flaws[i][2]);
    }
}

/* A functional model of `count` layers in a row. Each has `options`, and a key of its own. */
static enum status build_long(size_t count, const char *options, bool with_own_key)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs("{'class_name':'Functional','config':{'layers':[", out);
    fputs(LAYER("InputLayer", "'name':'0','batch_shape':[null,1]"), out);
    for (size_t i = 1; i <= count; i++)
        fprintf(out,
                ",{'class_name':'Dense','inbound_nodes':[[['%zu',0,0]]],"
                "'config':{'name':'%zu','units':1,'key%zu':%s%s}}",
                i - 1, i, i, with_own_key ? "1" : "null", options);
    fprintf(out, "],'input_layers':['0',0,0],'output_layers':['%zu',0,0]}}", count);
    fclose(out);
    enum status st = build(text, KERAS_OWN_LOSS);
    free(text);
    return st;
}

UNIT_TEST(many_refusals_fit_in_one_message)
{
    assert_fails(build_long(50, ",'lora_rank':2", false), &err, STATUS_UNSUPPORTED,
                 "layers '1', '2', '3' and 47 more: lora_rank 2 is not supported");
    assert_fails(build_long(50, "", true), &err, STATUS_UNSUPPORTED,
                 "layer '32': key32 1 is not supported; and 18 more");
}

UNIT_TEST(length_and_depth_have_limits)
{
    assert_ok(build_long(MODEL_LAYERS_MAX, "", false), &err);
    assert_fails(build_long(MODEL_LAYERS_MAX + 1, "", false), &err, STATUS_LIMIT, "1024 layers");
    assert_fails(build_long(2 * MODEL_LAYERS_MAX - 1, "", false), &err, STATUS_LIMIT,
                 "1024 layers");
    assert_fails(build_long(5000, "", false), &err, STATUS_LIMIT, "1024 layers");

    char *nest = alloc_string(DENSE);
    for (size_t depth = 2; depth <= 17; depth++) {
        char *inner = nest;
        nest = alloc_format("{'class_name':'Sequential','config':[%s]}", inner);
        free(inner);
        assert_int_equal(build_chain("[null,4]", nest, KERAS_OWN_LOSS),
                         depth <= 16 ? STATUS_OK : STATUS_LIMIT);
    }
    free(nest);
}

UNIT_TEST(a_file_reads_the_same_however_it_was_saved)
{
    static const char *const files[] = {
        "{\"a\":[1,\"\\u00e9\"]}",
        "\xef\xbb\xbf{\r\n  \"a\": [1,\r\n\t\"\xc3\xa9\"]\r\n}\r\n\r\n",
        "\"{\\\"a\\\": [1, \\\"\\u00e9\\\"]}\"\n",
    };
    char *text;
    bool has_weights = true;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        scratch_write_text("model.json", files[i]);
        assert_ok(keras_read_architecture("model.json", &text, &has_weights, &err), &err);
        assert_string_equal(text, "{\"a\":[1,\"\\u00E9\"]}");
        assert_false(has_weights);
        free(text);
    }
}

UNIT_TEST(a_bad_file_is_named)
{
    static const char *const files[][2] = {
        {"", "model bad: it is empty"},
        {"{\r\n\"a\":1,\r\n\"a\":2}", "model bad: not valid JSON at line 3"},
        {"PK\3\4 and no more", "model bad: its zip is damaged"},
        {"\211HDF and no more", "model bad: its HDF5 is damaged"},
    };
    char *text;
    bool has_weights;
    assert_fails(keras_read_architecture("bad", &text, &has_weights, &err), &err, STATUS_NOT_FOUND,
                 "model bad");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        scratch_write_text("bad", files[i][0]);
        assert_fails(keras_read_architecture("bad", &text, &has_weights, &err), &err,
                     STATUS_BAD_DATA, files[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_cnn_is_the_one_that_layers_gives),
        cmocka_unit_test(dropout_stays_on_where_keras_3_wrote_that_it_is_not_training),
        cmocka_unit_test(inputs_come_first_and_in_the_order_of_their_keys),
        cmocka_unit_test(channels_move_once_and_come_back_only_where_their_order_shows),
        cmocka_unit_test(the_loss_is_the_given_one_or_the_compiled_one_or_the_last_layers),
        cmocka_unit_test(probabilities_are_never_taken_for_logits),
        cmocka_unit_test(a_flaw_is_named_with_its_layer),
        cmocka_unit_test(many_refusals_fit_in_one_message),
        cmocka_unit_test(length_and_depth_have_limits),
        scratch_unit_test(a_file_reads_the_same_however_it_was_saved),
        scratch_unit_test(a_bad_file_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
