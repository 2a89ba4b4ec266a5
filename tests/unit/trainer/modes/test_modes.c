#include "common/base/alloc.h"
#include "tests/support/unit.h"
#include "trainer/checkpoint/run_state.h"
#include "trainer/modes/early_stopping.h"
#include "trainer/modes/rules.h"
#include "trainer/settings/mode.h"

enum {
    FLOATS = 3
};

/* Two weights, and then a moving statistic. */
static const struct model model = {.trained_floats = 2, .buffer_floats = FLOATS};

static void assert_floats(const float *got, float first, float second, float statistic)
{
    const float expected[FLOATS] = {first, second, statistic};
    for (size_t i = 0; i < FLOATS; i++)
        assert_float_equal(got[i], expected[i], 1e-6F);
}

/* What a back end's update does with SGD. */
static void descend(float rate, const float *gradients, float *weights)
{
    optimizer_apply(&(struct update){.kind = OPTIMIZER_SGD,
                                     .rate = rate,
                                     .count = model.trained_floats,
                                     .gradients = gradients,
                                     .parameters = weights});
    weights[2] -= gradients[2];
}

UNIT_TEST(downpour_applies_a_stale_update_to_the_newest_weights)
{
    const float sent[] = {1, 2, 4};
    float master[] = {1, 2, 4}, first[] = {0.5F, 3, 1}, second[] = {-1, 2.5F, 2};
    downpour_update(&model, sent, first);
    assert_floats(first, 0.5F, -1, 1);
    downpour_gradients(&model, master, 1, first);
    descend(0.1F, first, master);
    assert_floats(master, 0.95F, 2.1F, 1);

    /* Both differences, 3 and 2, would have left the variance at -1. */
    downpour_update(&model, sent, second);
    downpour_gradients(&model, master, 1, second);
    descend(0.1F, second, master);
    assert_floats(master, 0.75F, 2.15F, 2);
}

UNIT_TEST(synchronous_downpour_sums_updates_and_averages_statistics)
{
    float master[] = {1, 2, 4}, sum[] = {0.5F + 2, -1 - 0.5F, 1 + 2};
    downpour_gradients(&model, master, 2, sum);
    descend(0.1F, sum, master);
    assert_floats(master, 0.75F, 2.15F, 1.5F);
}

UNIT_TEST(elastic_sides_move_towards_each_others_old_weights)
{
    const float old_master[] = {1, 2, 4}, old_worker[] = {3, -2, 1};
    float master[] = {1, 2, 4}, worker[] = {3, -2, 1};
    float share = elastic_share(0.9, 2);
    elastic_pull(&model, share, old_worker, 1, master);
    elastic_pull(&model, share, old_master, 1, worker);
    assert_floats(master, 1.9F, 0.2F, 2.65F);
    assert_floats(worker, 2.1F, -0.2F, 2.35F);
}

UNIT_TEST(a_synchronous_elastic_master_feels_every_pull)
{
    float master[] = {1, 2, 4};
    const float sum[] = {3 + 0, -2 + 4, 1 + 2};
    elastic_pull(&model, elastic_share(0.5, 2), sum, 2, master);
    assert_floats(master, 1.25F, 1.5F, 2.75F);
}

/* The epochs after which it stops, or 0. A negative loss is an epoch that was not validated. */
static size_t stop_of(int64_t patience, const double *losses, size_t count)
{
    struct history history = {0};
    while (!early_stopping_is_due(&history, patience) && history.count < count) {
        double loss = losses[history.count];
        history_add(&history, &(struct epoch_result){
                                  .validation.metrics = {.loss = loss, .examples = loss >= 0}});
    }
    size_t stop = early_stopping_is_due(&history, patience) ? history.count : 0;
    history_free(&history);
    return stop;
}

UNIT_TEST(patience_counts_from_the_best_epoch)
{
    const double losses[] = {3, 2, 2, 1, 5, 4, 1, 0};
    assert_int_equal(stop_of(-1, losses, COUNT_OF(losses)), 0);
    assert_int_equal(stop_of(0, losses, COUNT_OF(losses)), 3);
    assert_int_equal(stop_of(1, losses, COUNT_OF(losses)), 3);
    assert_int_equal(stop_of(2, losses, COUNT_OF(losses)), 6);
    assert_int_equal(stop_of(3, losses, COUNT_OF(losses)), 7);
    assert_int_equal(stop_of(4, losses, COUNT_OF(losses)), 0);
}

UNIT_TEST(epochs_without_validation_use_up_no_patience)
{
    const double losses[] = {-1, -1, 2, -1, 3, -1, 3};
    assert_int_equal(stop_of(2, losses, COUNT_OF(losses)), 7);
}

/* The mode in words, or what is wrong. */
static void assert_outcome(const char *line, const char *expected)
{
    char *words = alloc_string(line), *argv[16] = {"trainer"}, *rest;
    int argc = 1, exit_code;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        argv[argc++] = word;
    struct flags *flags = flags_create("trainer", "", "");
    struct mode_settings settings;
    mode_declare(&settings, flags);
    assert_true(flags_parse(flags, argc, argv, &exit_code));
    struct error err;
    char *outcome = mode_check(&settings, flags, false, &err) == STATUS_OK
                        ? mode_describe(&settings)
                        : alloc_string(err.message);
    assert_contains(outcome, expected);
    free(outcome);
    flags_destroy(flags);
    free(words);
}

UNIT_TEST(flags_choose_the_mode_and_the_workers_optimizer)
{
    const char *cases[][2] = {
        {"", "all-reduce"},
        {"--masters 1 --elastic-force 0.5", "all-reduce"},
        {"--mode all_reduce --synchronous", "all-reduce"},
        {"--mode sgd", "asynchronous downpour (an exchange every 1 step of sgd at 1)"},
        {"--sync-every 4", "downpour (an exchange every 4 steps of sgd at 0.25)"},
        {"--sync-every 50 --elastic-lr 3", "downpour (an exchange every 50 steps of sgd at 0.1)"},
        {"--worker-optimizer adam", "downpour (an exchange every 1 step of adam at 0.001)"},
        {"--synchronous --worker-learning-rate 2",
         "downpour (an exchange every 1 step of sgd at 2"},
        {"--easgd", "easgd (an exchange every 1 step of sgd at 1, force 0.9)"},
        {"--mode easgd --elastic-lr 0.5 --elastic-momentum 0.9",
         "nesterov at 0.5 with momentum 0.9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_outcome(cases[i][0], cases[i][1]);
}

UNIT_TEST(flags_that_cannot_be_obeyed_are_refused)
{
    const char *cases[][2] = {
        {"--mode gem", "not 'gem'"},
        {"--masters 2", "--masters must be 1"},
        {"--easgd --mode sgd", "--easgd contradicts --mode sgd"},
        {"--mode all-reduce --sync-every 2", "--sync_every goes with --mode downpour"},
        {"--early-stopping 2", "needs --validation"},
        {"--easgd --worker-optimizer adam --elastic-momentum 0.5", "goes with --worker_optimizer"},
        {"--easgd --elastic-lr 1 --worker-learning-rate 2", "give one"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_outcome(cases[i][0], cases[i][1]);
}

UNIT_TEST(a_checkpoint_keeps_each_workers_results)
{
    struct metrics workers[] = {{0.5, 1, 2}, {1.5, 3, 4}};
    struct run_state saved = {0}, loaded = {0};
    history_add(&saved.history, &(struct epoch_result){0});
    history_add(&saved.history, &(struct epoch_result){.workers = workers, .worker_count = 2});
    json_t *json = run_state_to_json(&saved);
    assert_true(run_state_from_json(json, &loaded));
    assert_int_equal(loaded.history.epochs[0].worker_count, 0);
    assert_int_equal(loaded.history.epochs[1].worker_count, 2);
    assert_memory_equal(loaded.history.epochs[1].workers, workers, sizeof workers);
    json_decref(json);
    run_state_free(&loaded);
    run_state_free(&saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(downpour_applies_a_stale_update_to_the_newest_weights),
        cmocka_unit_test(synchronous_downpour_sums_updates_and_averages_statistics),
        cmocka_unit_test(elastic_sides_move_towards_each_others_old_weights),
        cmocka_unit_test(a_synchronous_elastic_master_feels_every_pull),
        cmocka_unit_test(patience_counts_from_the_best_epoch),
        cmocka_unit_test(epochs_without_validation_use_up_no_patience),
        cmocka_unit_test(flags_choose_the_mode_and_the_workers_optimizer),
        cmocka_unit_test(flags_that_cannot_be_obeyed_are_refused),
        cmocka_unit_test(a_checkpoint_keeps_each_workers_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
