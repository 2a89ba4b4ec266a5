#include "common/base/alloc.h"
#include "common/daemon/watch/trend.h"
#include "tests/support/unit.h"

static uint64_t note(struct meter *meter, int64_t at_ms, uint64_t total)
{
    return meter_note(meter, &(struct meter_sample){at_ms, {total}}).totals[0];
}

UNIT_TEST(test_what_was_counted_before_the_first_sample_is_no_gain)
{
    struct meter meter = {0};
    assert_int_equal(note(&meter, 90000, 1000000), 0);
    assert_int_equal(note(&meter, 90002, 1000050), 50);
    assert_true(meter_rate(&meter, 0) == 0);
    assert_int_equal(note(&meter, 91000, 1000100), 50);
    assert_true(meter_rate(&meter, 0) == 100);
    assert_int_equal(meter_age_ms(&meter), 1000);
}

UNIT_TEST(test_a_rate_follows_a_change_within_two_windows)
{
    for (int64_t change_ms = 10000; change_ms < 10000 + METER_WINDOW_MS; change_ms += 100) {
        struct meter meter = {0};
        uint64_t total = 0;
        for (int64_t at_ms = 0; at_ms <= change_ms + 2 * METER_WINDOW_MS; at_ms += 100) {
            note(&meter, at_ms, total);
            total += at_ms < change_ms ? 50 : 2;
            assert_true(at_ms != change_ms || meter_rate(&meter, 0) == 500);
        }
        assert_true(meter_rate(&meter, 0) == 20);
    }
}

UNIT_TEST(test_nothing_runs_backwards)
{
    struct meter meter = {0};
    note(&meter, INT64_MIN, 0);
    note(&meter, 0, 0);
    assert_int_equal(note(&meter, 2000, 200), 200);
    assert_int_equal(note(&meter, 1900, 190), 0);
    assert_int_equal(note(&meter, 2000, 150), 0);
    assert_true(meter_rate(&meter, 0) == 100);
    assert_int_equal(note(&meter, INT64_MAX, 201), 1);
    assert_int_equal(meter_age_ms(&meter), INT64_MAX);
}

UNIT_TEST(test_a_trend_keeps_its_latest_points_in_order)
{
    struct trend *trend = ALLOC(struct trend);
    for (int64_t uptime_ms = 0; uptime_ms < 1000000; uptime_ms += 200)
        if (trend_is_due(trend, uptime_ms))
            trend_add(trend, &(struct trend_point){.uptime_ms = uptime_ms});
    Millrace__StatusReply status = MILLRACE__STATUS_REPLY__INIT;
    trend_describe(trend, &status);
    assert_int_equal(status.n_trend, TREND_POINTS);
    for (size_t i = 0; i < status.n_trend; i++)
        assert_int_equal(status.trend[i]->uptime_ms, (1000 - TREND_POINTS + i) * 1000);
    free(status.trend);
    free(trend);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_was_counted_before_the_first_sample_is_no_gain),
        cmocka_unit_test(test_a_rate_follows_a_change_within_two_windows),
        cmocka_unit_test(test_nothing_runs_backwards),
        cmocka_unit_test(test_a_trend_keeps_its_latest_points_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
