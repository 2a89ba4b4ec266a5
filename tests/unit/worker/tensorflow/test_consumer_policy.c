#include "tests/support/unit.h"
#include "worker/tensorflow/tasks/consumer_policy.h"

static struct error err;

static enum status ask(struct consumer_policy *policy, int64_t consumer, int64_t round,
                       uint64_t *index)
{
    const Tfdata__ElementRequest request = {.consumer = consumer, .round = round};
    return consumer_policy_choose(policy, &request, 0, index, &err);
}

static uint64_t in_round(struct consumer_policy *policy, int64_t consumer, int64_t round)
{
    uint64_t index = 0;
    assert_ok(ask(policy, consumer, round, &index), &err);
    return index;
}

static uint64_t take(struct consumer_policy *policy, const char *trainer, uint64_t kept_from)
{
    const Tfdata__ElementRequest request = {.trainer = (char *)trainer};
    uint64_t index = 0;
    assert_ok(consumer_policy_choose(policy, &request, kept_from, &index, &err), &err);
    consumer_policy_note_given(policy, &request, index);
    return index;
}

UNIT_TEST(each_element_goes_to_whoever_asks_first)
{
    struct consumer_policy policy;
    consumer_policy_init(&policy, POLICY_EACH_ONCE, 0);
    for (uint64_t i = 0; i < 4; i++)
        assert_int_equal(take(&policy, i % 2 ? "a" : "b", 0), i);
    assert_int_equal(policy.needed_from, 4);
    consumer_policy_free(&policy);
}

UNIT_TEST(each_trainer_goes_on_from_its_place_or_the_oldest_kept)
{
    struct consumer_policy policy;
    consumer_policy_init(&policy, POLICY_CACHED, 0);
    assert_int_equal(take(&policy, "a", 0), 0);
    assert_int_equal(take(&policy, "a", 0), 1);
    assert_int_equal(take(&policy, "b", 0), 0);
    assert_int_equal(take(&policy, "b", 7), 7);
    assert_int_equal(take(&policy, "b", 7), 8);
    consumer_policy_free(&policy);
}

UNIT_TEST(a_round_is_kept_until_all_have_asked_for_a_later_one)
{
    struct consumer_policy policy;
    uint64_t index;
    consumer_policy_init(&policy, POLICY_COORDINATED, 2);
    assert_int_equal(in_round(&policy, 1, 0), 1);
    assert_int_equal(in_round(&policy, 1, 1), 3);
    assert_int_equal(in_round(&policy, 0, 0), 0);
    assert_int_equal(in_round(&policy, 0, 0), 0);
    assert_int_equal(policy.needed_from, 0);
    assert_int_equal(in_round(&policy, 0, 1), 2);
    assert_int_equal(policy.needed_from, 2);
    assert_fails(ask(&policy, 0, 0, &index), &err, STATUS_CHANGED, "restarted");
    assert_fails(ask(&policy, 2, 1, &index), &err, STATUS_INVALID, "no consumer 2");
    assert_fails(ask(&policy, -1, 1, &index), &err, STATUS_INVALID, "no consumer -1");
    consumer_policy_free(&policy);
}

UNIT_TEST(the_fastest_waits_and_the_slowest_never_does)
{
    struct consumer_policy policy;
    uint64_t index;
    consumer_policy_init(&policy, POLICY_COORDINATED, 2);
    for (int64_t round = 20; round < 20 + POLICY_LEAD_MAX; round++)
        in_round(&policy, 0, round);
    assert_int_equal(ask(&policy, 0, 20 + POLICY_LEAD_MAX, &index), STATUS_UNAVAILABLE);
    assert_int_equal(in_round(&policy, 1, 19), 2 * POLICY_LEAD_MAX + 1);
    for (int64_t round = 0; round < 3; round++)
        assert_int_equal(in_round(&policy, 1, 20 + round), 2 * round + 1);
    assert_int_equal(in_round(&policy, 0, 20 + POLICY_LEAD_MAX), 2 * POLICY_LEAD_MAX + 2);
    consumer_policy_free(&policy);
}

UNIT_TEST(consumers_that_are_too_far_apart_are_told)
{
    struct consumer_policy policy;
    uint64_t index;
    consumer_policy_init(&policy, POLICY_COORDINATED, 2);
    in_round(&policy, 0, 1000);
    for (int64_t round = 1; round < POLICY_ROUNDS_MAX; round++)
        in_round(&policy, 1, round);
    assert_fails(ask(&policy, 1, POLICY_ROUNDS_MAX, &index), &err, STATUS_LIMIT, "rounds apart");
    consumer_policy_free(&policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_element_goes_to_whoever_asks_first),
        cmocka_unit_test(each_trainer_goes_on_from_its_place_or_the_oldest_kept),
        cmocka_unit_test(a_round_is_kept_until_all_have_asked_for_a_later_one),
        cmocka_unit_test(the_fastest_waits_and_the_slowest_never_does),
        cmocka_unit_test(consumers_that_are_too_far_apart_are_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
