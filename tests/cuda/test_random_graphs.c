/* Random graphs on the stand-in, against plain C. GRAPHS in the environment asks for more. */
#include "common/base/random.h"
#include "tests/cuda/standin/standin.h"
#include "tests/support/graph_words.h"
#include "tests/support/unit.h"
#include "trainer/backend/cuda/plugin.h"
#include "trainer/backend/self_check.h"

enum {
    GRAPHS = 60,
    LAYERS = 9,
    VALUES_MAX = 400,
};

static struct model model;
static struct random dice;

static size_t roll(size_t least, size_t most)
{
    return least + random_below(&dice, most - least + 1);
}

static void roll_window(struct layer *layer)
{
    layer->window_height = roll(1, 4);
    layer->window_width = roll(1, 4);
    if (roll(0, 2) == 0)
        return;
    layer->stride_height = roll(1, 3);
    layer->stride_width = roll(1, 3);
    layer->padding = (struct padding){roll(0, 2), roll(0, 2), roll(0, 2), roll(0, 2)};
}

static struct layer roll_layer(void)
{
    struct layer layer = {
        (enum layer_kind)roll(LAYER_CONV, LAYER_ACTIVATION),
        .sources = {(uint16_t)model.layer_count},
        .source_count = 1,
        .activation = (enum activation)roll(ACTIVATION_LINEAR, ACTIVATION_RELU),
        .units = roll(1, 3),
        .axes = {1, 2, 0},
        .axis = roll(0, 2),
        .rate = 0.25F,
        .momentum = 0.9F,
        .epsilon = 0.1F,
        .scale = 1.5F,
        .no_bias = roll(0, 3) == 0,
        .no_scale = roll(0, 3) == 0,
        .frozen = roll(0, 4) == 0,
    };
    if (roll(0, 2) == 0)
        layer.sources[0] = (uint16_t)roll(0, model.layer_count);
    struct shape input = model_value_shape(&model, layer.sources[0]);
    layer.output = (struct shape){input.channels, input.width, input.height};
    if (layer.kind == LAYER_ADD || layer.kind == LAYER_CONCATENATE)
        layer.sources[layer.source_count++] = (uint16_t)roll(0, model.layer_count);
    if (layer.kind == LAYER_ACTIVATION)
        layer.activation = (enum activation)roll(ACTIVATION_LINEAR, ACTIVATION_HARD_SILU);
    if (layer.kind != LAYER_DENSE)
        roll_window(&layer);
    return layer;
}

static void add(struct layer layer)
{
    struct error err;
    assert_ok(model_add(&model, layer, &err), &err);
}

/* Whatever nothing reads is flattened, and goes to the last layer. */
static void roll_model(void)
{
    struct error err;
    model = (struct model){.input = {roll(3, 7), roll(3, 7), roll(1, 3)}};
    while (model.layer_count < LAYERS) {
        struct layer layer = roll_layer();
        if (shape_size(model_value_shape(&model, layer.sources[0])) > VALUES_MAX)
            continue;
        enum status st = model_add(&model, layer, &err);
        assert_true(st == STATUS_OK || st == STATUS_INVALID);
    }
    struct layer join = {LAYER_CONCATENATE, .axis = 2};
    for (size_t value = 1; value <= LAYERS; value++) {
        if (model_readers(&model, value) > 0)
            continue;
        add((struct layer){LAYER_FLATTEN, FROM((uint16_t)value)});
        join.sources[join.source_count++] = (uint16_t)model.layer_count;
    }
    add(join);
    add((struct layer){LAYER_DENSE, .units = 3,
                       .activation = roll(0, 1) ? ACTIVATION_SOFTMAX : ACTIVATION_LINEAR});
    assert_ok(model_finish(&model, (enum loss)roll(0, LOSS_COUNT - 1), &err), &err);
}

UNIT_TEST(random_graphs_match_plain_c)
{
    const char *asked = getenv("GRAPHS");
    size_t graphs = asked ? strtoul(asked, NULL, 10) : GRAPHS;
    for (size_t seed = 0; seed < graphs; seed++) {
        standin_reset();
        dice = (struct random){seed};
        roll_model();
        struct backend_config config = {&model,
                                        {(enum optimizer_kind)(seed % OPTIMIZER_KINDS), 0.01, 0.9},
                                        .batch_max = roll(3, 5)};
        struct backend *backend = NULL;
        struct error err;
        enum status st = millrace_cuda_plugin.create(
            &config, &(struct cuda_options){.repeatable = true}, &backend, &err);
        if (st == STATUS_OK)
            st = self_check(backend, SELF_CHECK_SMALL_MODEL, &err);
        backend_destroy(backend);
        if (st != STATUS_OK || standin.complaint[0])
            fail_msg("seed %zu: %s", seed, standin.complaint[0] ? standin.complaint : err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_match_plain_c)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
