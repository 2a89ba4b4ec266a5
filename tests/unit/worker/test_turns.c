#include "tests/support/unit.h"
#include "worker/tensorflow/tasks/turns.h"

static struct error err;

static enum status ask(struct turns *turns, int64_t consumer, int64_t round, uint64_t *index)
{
    const Tfdata__ElementRequest request = {.consumer = consumer, .round = round};
    return turns_choose(turns, &request, 0, index, &err);
}

static uint64_t in_round(struct turns *turns, int64_t consumer, int64_t round)
{
    uint64_t index = 0;
    assert_ok(ask(turns, consumer, round, &index), &err);
    return index;
}

static uint64_t take(struct turns *turns, const char *trainer, uint64_t kept_from)
{
    const Tfdata__ElementRequest request = {.trainer = (char *)trainer};
    uint64_t index = 0;
    assert_ok(turns_choose(turns, &request, kept_from, &index, &err), &err);
    turns_note_given(turns, &request, index);
    return index;
}

UNIT_TEST(each_element_goes_to_whoever_asks_first)
{
    struct turns turns;
    turns_init(&turns, TURNS_EACH_ONCE, 0);
    for (uint64_t i = 0; i < 4; i++)
        assert_int_equal(take(&turns, i % 2 ? "a" : "b", 0), i);
    assert_int_equal(turns.needed_from, 4);
    turns_free(&turns);
}

UNIT_TEST(each_trainer_goes_on_from_its_place_or_the_oldest_kept)
{
    struct turns turns;
    turns_init(&turns, TURNS_CACHED, 0);
    assert_int_equal(take(&turns, "a", 0), 0);
    assert_int_equal(take(&turns, "a", 0), 1);
    assert_int_equal(take(&turns, "b", 0), 0);
    assert_int_equal(take(&turns, "b", 7), 7);
    assert_int_equal(take(&turns, "b", 7), 8);
    turns_free(&turns);
}

UNIT_TEST(a_round_is_kept_until_all_have_asked_for_a_later_one)
{
    struct turns turns;
    uint64_t index;
    turns_init(&turns, TURNS_COORDINATED, 2);
    assert_int_equal(in_round(&turns, 1, 0), 1);
    assert_int_equal(in_round(&turns, 1, 1), 3);
    assert_int_equal(in_round(&turns, 0, 0), 0);
    assert_int_equal(in_round(&turns, 0, 0), 0);
    assert_int_equal(turns.needed_from, 0);
    assert_int_equal(in_round(&turns, 0, 1), 2);
    assert_int_equal(turns.needed_from, 2);
    assert_fails(ask(&turns, 0, 0, &index), &err, STATUS_CHANGED, "restarted");
    assert_fails(ask(&turns, 2, 1, &index), &err, STATUS_INVALID, "no consumer 2");
    assert_fails(ask(&turns, -1, 1, &index), &err, STATUS_INVALID, "no consumer -1");
    turns_free(&turns);
}

UNIT_TEST(the_fastest_waits_and_the_slowest_never_does)
{
    struct turns turns;
    uint64_t index;
    turns_init(&turns, TURNS_COORDINATED, 2);
    for (int64_t round = 20; round < 20 + TURNS_LEAD_MAX; round++)
        in_round(&turns, 0, round);
    assert_int_equal(ask(&turns, 0, 20 + TURNS_LEAD_MAX, &index), STATUS_UNAVAILABLE);
    assert_int_equal(in_round(&turns, 1, 19), 2 * TURNS_LEAD_MAX + 1);
    for (int64_t round = 0; round < 3; round++)
        assert_int_equal(in_round(&turns, 1, 20 + round), 2 * round + 1);
    assert_int_equal(in_round(&turns, 0, 20 + TURNS_LEAD_MAX), 2 * TURNS_LEAD_MAX + 2);
    turns_free(&turns);
}

UNIT_TEST(consumers_that_are_too_far_apart_are_told)
{
    struct turns turns;
    uint64_t index;
    turns_init(&turns, TURNS_COORDINATED, 2);
    in_round(&turns, 0, 1000);
    for (int64_t round = 1; round < TURNS_ROUNDS_MAX; round++)
        in_round(&turns, 1, round);
    assert_fails(ask(&turns, 1, TURNS_ROUNDS_MAX, &index), &err, STATUS_LIMIT, "rounds apart");
    turns_free(&turns);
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
