#include <math.h>

#include "common/base/alloc.h"
#include "tests/support/graphs.h"
#include "tests/support/unit.h"
#include "trainer/backend/plain/plain.h"

#define SLOPES_PER_TENSOR 32
#define NUDGE 1e-3F
/* The rounding of a float32 loss, divided by the nudge, with room to spare. */
#define SLOPE_TOLERANCE 5e-4

static const struct trial_spec specs[] = {
    {"dense:5,dense:4:linear", {1, 1, 6}, 3, .batch_max = 4},
    {"conv:3:3,pool:2,flatten,dense:5", {8, 7, 1}, 4, .batch_max = 3},
    {"conv:3:2x3,pool:2x1,conv:4:2:linear,pool:1x2,flatten", {8, 8, 2}, 3, .batch_max = 2},
};

static struct backend *open_plain(const struct trial *trial)
{
    struct backend *backend;
    struct error err;
    assert_ok(trial_open(trial, plain_backend_create, (struct backend_config){0}, &backend, &err),
              &err);
    return backend;
}

static float *gradients_of(struct backend *backend, struct batch batch)
{
    float *gradients = ALLOC_ARRAY(float, backend->config.model->buffer_floats);
    struct error err;
    assert_ok(backend_run(backend, PASS_GRADIENTS, &batch, &err), &err);
    assert_ok(backend_read(backend, BUFFER_GRADIENTS, gradients, &err), &err);
    return gradients;
}

static double nudged_loss(struct trial *trial, struct backend *backend, size_t at, float nudge)
{
    struct batch batch = trial_batch(trial, 0, trial->batch_max, DTYPE_FLOAT32);
    struct metrics metrics = {0};
    struct error err;
    float kept = trial->parameters[at];
    trial->parameters[at] += nudge;
    assert_ok(backend_write(backend, BUFFER_PARAMETERS, trial->parameters, &err), &err);
    trial->parameters[at] = kept;
    assert_ok(backend_write_metrics(backend, &metrics, &err), &err);
    assert_ok(backend_run(backend, PASS_GRADIENTS, &batch, &err), &err);
    assert_ok(backend_read_metrics(backend, &metrics, &err), &err);
    return metrics.loss / (double)metrics.examples;
}

/* Where the loss curves, or has the kink of a ReLU or a maximum, the gradient lies between the
 * slopes on its two sides. */
static bool lies_between_slopes(struct trial *trial, struct backend *backend, size_t at,
                                float gradient, float shrink)
{
    float nudge = NUDGE / shrink;
    double loss = nudged_loss(trial, backend, at, 0), room = SLOPE_TOLERANCE * shrink;
    double right = (nudged_loss(trial, backend, at, nudge) - loss) / nudge;
    double left = (loss - nudged_loss(trial, backend, at, -nudge)) / nudge;
    return gradient > fmin(left, right) - room && gradient < fmax(left, right) + room;
}

static void check_slopes(const struct trial_spec *spec, uint64_t seed)
{
    struct trial *trial = trial_create(spec, seed, false);
    const struct model *model = &trial->model;
    struct backend *backend = open_plain(trial);
    float *gradients =
        gradients_of(backend, trial_batch(trial, 0, trial->batch_max, DTYPE_FLOAT32));
    size_t checked = 0, telling = 0;
    for (size_t i = 0; i < 2 * model->layer_count; i++) {
        const struct layer *layer = &model->layers[i / 2];
        struct range range = i % 2 ? layer->bias : layer->kernel;
        size_t gap = 1 + range.count / SLOPES_PER_TENSOR;
        for (size_t at = range.first; at < range.first + range.count; at += gap, checked++) {
            /* A smaller nudge serves where there are kinks on both sides. */
            if (layer->frozen ? gradients[at] != 0
                              : !lies_between_slopes(trial, backend, at, gradients[at], 1) &&
                                    !lies_between_slopes(trial, backend, at, gradients[at], 8))
                unit_fail("%s: gradient %zu is %g", spec->layers, at, gradients[at]);
            telling += fabsf(gradients[at]) > 10 * SLOPE_TOLERANCE;
        }
    }
    assert_true(telling > checked / 5);
    free(gradients);
    backend_destroy(backend);
    trial_destroy(trial);
}

UNIT_TEST(every_gradient_matches_a_finite_difference)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        check_slopes(&specs[i], i);
    for (size_t i = 0; i < graph_spec_count; i++)
        check_slopes(&graph_specs[i], i);
}

UNIT_TEST(uneven_ranks_gradients_add_up_to_the_whole_batch)
{
    struct trial *trial = trial_create(&specs[1], 1, false);
    struct backend *backend = open_plain(trial);
    struct batch first = trial_batch(trial, 0, 2, DTYPE_UINT8);
    struct batch second = trial_batch(trial, 2, 1, DTYPE_UINT8);
    first.global_count = second.global_count = 3;
    float *whole = gradients_of(backend, trial_batch(trial, 0, 3, DTYPE_UINT8));
    float *parts[] = {gradients_of(backend, first), gradients_of(backend, second)};
    for (size_t at = 0; at < trial->model.buffer_floats; at++)
        assert_true(fabsf(parts[0][at] + parts[1][at] - whole[at]) < 1e-6F);
    free(parts[1]);
    free(parts[0]);
    free(whole);
    backend_destroy(backend);
    trial_destroy(trial);
}

UNIT_TEST(the_loss_is_not_clipped)
{
    float logits[] = {200, 0}, probabilities[2];
    struct head head = {LOSS_CROSS_ENTROPY, ACTIVATION_SOFTMAX, 2};
    head_predict(head, logits, probabilities);
    struct verdict verdict = head_judge(head, logits, probabilities, (struct truth){.label = 1});
    assert_true(verdict.loss == 200 && !verdict.correct && probabilities[1] == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gradient_matches_a_finite_difference),
        cmocka_unit_test(uneven_ranks_gradients_add_up_to_the_whole_batch),
        cmocka_unit_test(the_loss_is_not_clipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
