#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "common/base/random.h"
#include "tests/support/unit.h"
#include "trainer/backend/cpu/team.h"

enum {
    TASKS_MAX = 40,
    THREADS_MAX = 5,
};

struct tally {
    int runs[TASKS_MAX];
    atomic_int inside[THREADS_MAX];
    atomic_bool clashed;
    atomic_size_t finished;
};

static void count_run(void *context, size_t task, size_t thread)
{
    struct tally *tally = context;
    if (tally->inside[thread]++ > 0)
        tally->clashed = true;
    tally->runs[task]++;
    tally->inside[thread]--;
}

UNIT_TEST(each_task_runs_once_whether_threads_spin_or_sleep)
{
    struct random random = {1};
    for (size_t size = 1; size <= THREADS_MAX; size += 2) {
        struct team *team;
        struct error err;
        assert_ok(team_create(size, &team, &err), &err);
        for (int round = 0; round < 2000; round++) {
            struct tally tally = {0};
            size_t count = random_below(&random, TASKS_MAX + 1);
            team_run(team, count, count_run, &tally);
            for (size_t task = 0; task < TASKS_MAX; task++)
                assert_int_equal(tally.runs[task], task < count);
            assert_false(tally.clashed);
            if (round % 100 == 0)
                usleep(1000);
        }
        team_destroy(team);
    }
}

static void hold_up_the_first(void *context, size_t task, size_t thread)
{
    (void)thread;
    struct tally *tally = context;
    while (task == 0 && tally->finished < TASKS_MAX - 1)
        sched_yield();
    tally->finished++;
}

UNIT_TEST(a_stalled_threads_tasks_are_taken_over)
{
    struct team *team;
    struct error err;
    struct tally tally = {0};
    assert_ok(team_create(2, &team, &err), &err);
    team_run(team, TASKS_MAX, hold_up_the_first, &tally);
    assert_int_equal(tally.finished, TASKS_MAX);
    team_destroy(team);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_whether_threads_spin_or_sleep),
        cmocka_unit_test(a_stalled_threads_tasks_are_taken_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
