#include <stdio.h>

#include "common/base/alloc.h"
#include "common/daemon/watch/metrics.h"
#include "dispatcher/status/tier_status.h"
#include "tests/support/unit.h"

enum {
    SHARDS = 4,
    LISTED = 16
};

static struct manifest_file files[SHARDS] = {
    {"/a", {.size = 1}}, {"/b", {.size = 1}}, {"/c", {.size = 1}}, {"/d", {.size = 1}}};

static uint64_t open_job(struct tier *tier, uint64_t seed)
{
    const struct tier_job *job;
    struct error err;
    assert_ok(tier_open_job(tier, 0, "data", &(struct manifest){files, SHARDS},
                            &(struct order_settings){true, seed, 100, 16}, &job, &err),
              &err);
    return job->id;
}

/* It serves 100 records a second, from its cache, and never rests. */
static void beat_worker(struct tier *tier, int worker, uint64_t incarnation, uint64_t second)
{
    char address[16];
    snprintf(address, sizeof address, "w%d:1", worker);
    const struct worker_report report = {
        .address = address,
        .incarnation = incarnation,
        .threads = 1,
        .counters = {(int64_t)second * 1000,
                     {[WORKER_RECORDS] = 100 * second, [WORKER_BUSY_US] = 1000000 * second}}};
    struct error err;
    assert_ok(tier_worker_heartbeat(tier, 0, &report, &err), &err);
}

/* It takes 10 records a second. */
static void beat_rank(struct tier *tier, uint64_t job, uint32_t rank, double wait, uint64_t second)
{
    const struct reader_report report = {
        .id = job + rank,
        .job = job,
        .rank = rank,
        .counters = {
            (int64_t)second * 1000,
            {[READER_RECORDS] = 10 * second, [READER_WAIT_US] = (uint64_t)(wait * 1e6) * second}}};
    const struct tier_job *found;
    struct error err;
    assert_ok(tier_reader_heartbeat(tier, 0, &report, &found, &err), &err);
}

static int set_up(void **state)
{
    *state = tier_create(catalog_create(SHARDS), 0);
    return 0;
}

static int tear_down(void **state)
{
    struct catalog *catalog = ((struct tier *)*state)->catalog;
    tier_destroy(*state);
    catalog_destroy(catalog);
    return 0;
}

UNIT_TEST(test_a_large_tier_has_a_small_summary_that_keeps_the_straggler)
{
    struct tier *tier = *state;
    uint64_t job = open_job(tier, 0);
    for (uint64_t second = 0; second <= 10; second += 10) {
        for (int worker = 0; worker < 1000; worker++)
            beat_worker(tier, worker, 1, second);
        for (uint32_t rank = 0; rank < 10000; rank++)
            beat_rank(tier, job, rank, rank == 4321 ? 0.3 : 0.1, second);
    }
    Millrace__StatusReply *status = tier_status_create(tier, NULL, 0, LISTED, NULL);
    assert_true(status->worker_count == 1000 && status->reader_count == 10000);
    assert_true(status->rates->records == 100000 && status->records_taken == 100000);
    assert_int_equal(status->jobs[0]->readers[0]->rank, 4321);
    assert_in_range(millrace__status_reply__get_packed_size(status), 1, 4096);
    assert_int_equal(status->advice->more_workers, 786);
    tier_status_destroy(status);
}

UNIT_TEST(test_totals_outlive_a_worker_and_count_nothing_twice)
{
    struct tier *tier = *state;
    beat_worker(tier, 0, 1, 50);
    beat_worker(tier, 0, 1, 52);
    beat_worker(tier, 0, 2, 0);
    beat_worker(tier, 0, 2, 1);
    tier_tick(tier, TIER_WORKER_TTL_MS);
    assert_int_equal(tier->worker_count, 0);
    beat_worker(tier, 0, 2, 9);
    beat_worker(tier, 0, 2, 10);
    assert_int_equal(tier->served.totals[WORKER_RECORDS], 400);
}

UNIT_TEST(test_a_job_that_has_just_begun_does_not_sway_the_advice)
{
    struct tier *tier = *state;
    uint64_t training = open_job(tier, 0), validation = open_job(tier, 1);
    beat_worker(tier, 0, 1, 0);
    beat_rank(tier, training, 0, 0, 0);
    beat_rank(tier, training, 0, 0, 10);
    beat_rank(tier, validation, 0, 1, 0);
    beat_rank(tier, validation, 0, 1, 2);
    Millrace__StatusReply *status = tier_status_create(tier, NULL, 0, 0, NULL);
    assert_string_equal(status->advice->limit, "trainers");
    assert_true(status->wait_share == 1);
    tier_status_destroy(status);
}

UNIT_TEST(test_only_so_many_jobs_have_metrics_of_their_own)
{
    struct tier *tier = *state;
    open_job(tier, TIER_JOBS_MAX);
    for (uint64_t seed = 0; seed < 200; seed++)
        beat_rank(tier, open_job(tier, seed), 0, 0, 0);
    Millrace__StatusReply *status = tier_status_create(tier, NULL, 0, LISTED, NULL);
    char *text;
    size_t size, labelled = 0;
    FILE *out = open_memstream(&text, &size);
    metrics_write_tier(out, status);
    fclose(out);
    for (const char *at = text; (at = strstr(at, "\"} 1\nmillrace_job_ranks{")); at++)
        labelled++;
    assert_int_equal(1 + labelled, METRICS_JOBS_MAX);
    assert_contains(text, "\nmillrace_tier_jobs 200\n");
    free(text);
    tier_status_destroy(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_a_large_tier_has_a_small_summary_that_keeps_the_straggler, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_totals_outlive_a_worker_and_count_nothing_twice,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_job_that_has_just_begun_does_not_sway_the_advice,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_only_so_many_jobs_have_metrics_of_their_own, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
