/* The CUDA back end, on the stand-in. */
#include <stdio.h>

#include "tests/cuda/burst.h"
#include "tests/cuda/standin/standin.h"
#include "tests/gpu/awkward_graphs.h"
#include "tests/support/backend_suite.h"
#include "tests/support/unit.h"

static struct cuda_options options;
static struct error err, warning;

static void warn(const char *message)
{
    error_format(&warning, STATUS_IO, "%s", message);
}

static int set_up(void **state __attribute__((unused)))
{
    standin_reset();
    options = (struct cuda_options){.warn = warn};
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    assert_string_equal(standin.complaint, "");
    assert_int_equal(standin.counts.live, 0);
    return 0;
}

static enum status create(const struct backend_config *config, struct backend **out,
                          struct error *failure)
{
    return millrace_cuda_plugin.create(config, &options, out, failure);
}

UNIT_TEST(passes_the_suite)
{
    assert_ok(backend_suite_run(create, 1, &err), &err);
}

UNIT_TEST(passes_the_suite_on_graphs)
{
    assert_ok(backend_suite_run_graphs(create, 1, &err), &err);
}

UNIT_TEST(passes_the_suite_on_awkward_graphs)
{
    assert_ok(awkward_graphs_check(create, &err), &err);
}

UNIT_TEST(steps_back_to_back_match_plain_c)
{
    assert_ok(burst_check(&options, &err), &err);
    options.repeatable = true;
    assert_ok(burst_check(&options, &err), &err);
}

UNIT_TEST(a_step_is_one_graph_with_no_allocation_or_stall)
{
    struct trial *trial = burst_trial();
    struct backend *backend;
    options.tf32 = true;
    assert_ok(burst_open(trial, &options, &backend, &err), &err);
    struct standin_counts before = standin.counts;
    assert_ok(burst_queue(trial, backend, &err), &err);
    assert_int_equal(standin.counts.graph_launches, before.graph_launches + BURST_STEPS);
    assert_int_equal(standin.counts.launches, before.launches);
    assert_int_equal(standin.counts.allocations, before.allocations);
    assert_int_equal(standin.counts.stalls, before.stalls);

    struct metrics metrics;
    assert_ok(backend_read_metrics(backend, &metrics, &err), &err);
    assert_int_equal(standin.counts.stalls, before.stalls + 1);
    backend_destroy(backend);
    trial_destroy(trial);
}

UNIT_TEST(uses_only_the_gpu_that_it_is_given)
{
    standin.settings.gpus = 3;
    options.gpu = 2;
    assert_ok(burst_check(&options, &err), &err);
    assert_int_equal(standin.counts.gpus_used, 1 << 2);
}

static void check_failure_is_named(void)
{
    warning.message[0] = '\0';
    bool failed_in_use = burst_check(&options, &err) != STATUS_OK;
    const char *message = failed_in_use ? err.message : warning.message;
    assert_non_null(standin.failed);

    /* The headers add a version to some names, and a size query is part of its convolution. */
    char name[64];
    bool is_query = strstr(standin.failed, "WorkspaceSize");
    snprintf(name, sizeof name, "%s", standin.failed + (is_query ? strlen("cudnnGet") : 0));
    char *suffix = strstr(name, is_query ? "WorkspaceSize" : "_v2");
    if (suffix)
        *suffix = '\0';
    assert_contains(message, name);
    tear_down(NULL);
}

UNIT_TEST(a_failure_of_each_call_in_turn_is_named_and_leaks_nothing)
{
    assert_ok(burst_check(&options, &err), &err);
    size_t calls = standin.counts.calls;
    assert_true(calls > 100);
    for (size_t number = 1; number <= calls; number++) {
        standin_reset();
        standin.settings.failing_number = number;
        check_failure_is_named();
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(passes_the_suite),
        CASE(passes_the_suite_on_graphs),
        CASE(passes_the_suite_on_awkward_graphs),
        CASE(steps_back_to_back_match_plain_c),
        CASE(a_step_is_one_graph_with_no_allocation_or_stall),
        CASE(uses_only_the_gpu_that_it_is_given),
        CASE(a_failure_of_each_call_in_turn_is_named_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
