#include <math.h>

#include "common/base/alloc.h"
#include "tests/support/trial.h"
#include "tests/support/unit.h"
#include "trainer/backend/plain/plain.h"

#define NUDGE 1e-3F
/* The rounding of a float32 loss, divided by the nudge, with room to spare. */
#define SLOPE_TOLERANCE 5e-4

static const struct trial_spec specs[] = {
    {"dense:5,dense:4:linear", {1, 1, 6}, 3, 4},
    {"conv:3:3,pool:2,flatten,dense:5", {8, 7, 1}, 4, 3},
    {"conv:3:2x3,pool:2x1,conv:4:2:linear,pool:1x2,flatten", {8, 8, 2}, 3, 2},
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
    struct batch batch = trial_batch(trial, 0, trial->batch_max, IMAGE_FLOAT32);
    struct metrics metrics = {0};
    struct error err;
    float kept = trial->parameters[at];
    trial->parameters[at] += nudge;
    assert_ok(backend_write(backend, BUFFER_PARAMETERS, trial->parameters, &err), &err);
    trial->parameters[at] = kept;
    assert_ok(backend_write_metrics(backend, &metrics, &err), &err);
    assert_ok(backend_run(backend, PASS_EVALUATE, &batch, &err), &err);
    assert_ok(backend_read_metrics(backend, &metrics, &err), &err);
    return metrics.loss / (double)metrics.examples;
}

/* A nudge may cross a kink of a ReLU or a maximum, and then only the other side is true. */
UNIT_TEST(every_gradient_matches_a_finite_difference)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct trial *trial = trial_create(&specs[i], i, false);
        struct backend *backend = open_plain(trial);
        float *gradients =
            gradients_of(backend, trial_batch(trial, 0, trial->batch_max, IMAGE_FLOAT32));
        double loss = nudged_loss(trial, backend, 0, 0);
        size_t telling = 0;
        for (size_t at = 0; at < trial->model.buffer_floats; at++) {
            double right = (nudged_loss(trial, backend, at, NUDGE) - loss) / NUDGE;
            double left = (loss - nudged_loss(trial, backend, at, -NUDGE)) / NUDGE;
            if (!(fmin(fabs(right - gradients[at]), fabs(left - gradients[at])) < SLOPE_TOLERANCE))
                unit_fail("%s: gradient %zu is %g, but the slopes are %g and %g", specs[i].layers,
                          at, gradients[at], left, right);
            telling += fabsf(gradients[at]) > 10 * SLOPE_TOLERANCE;
        }
        assert_true(telling > trial->model.parameter_count / 4);
        free(gradients);
        backend_destroy(backend);
        trial_destroy(trial);
    }
}

UNIT_TEST(uneven_ranks_gradients_add_up_to_the_whole_batch)
{
    struct trial *trial = trial_create(&specs[1], 1, false);
    struct backend *backend = open_plain(trial);
    struct batch first = trial_batch(trial, 0, 2, IMAGE_UINT8);
    struct batch second = trial_batch(trial, 2, 1, IMAGE_UINT8);
    first.global_count = second.global_count = 3;
    float *whole = gradients_of(backend, trial_batch(trial, 0, 3, IMAGE_UINT8));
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
