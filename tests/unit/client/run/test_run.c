#include "client/run/run.h"

#include <stdio.h>

#include "client/report.h"
#include "tests/support/unit.h"

static bool share_or_run_out(void *runs_out, const char *key, const char *value, char *stored,
                             size_t room)
{
    (void)key;
    if (*(bool *)runs_out)
        error_fatal("out of memory");
    snprintf(stored, room, "%s", value);
    return true;
}

static enum status agree(struct run *run, struct error *err)
{
    RETURN_TRAPPED(enum status, run_agree_on_listing(run, &(struct listing_id){.files = 1}, err),
                   error_set(err, STATUS_IO, "%s", fatal->message));
}

UNIT_TEST(a_run_can_be_used_after_memory_has_run_out_in_it)
{
    bool runs_out = true;
    const struct job_spec spec = {
        .run = {.group = {.size = 2, .share = share_or_run_out, .context = &runs_out},
                .world_size = 2}};
    struct run *run = run_create(&spec);
    struct error err;
    assert_int_equal(agree(run, &err), STATUS_IO);
    assert_string_equal(err.message, "out of memory");
    runs_out = false;
    assert_int_equal(agree(run, &err), STATUS_OK);
    run_destroy(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_can_be_used_after_memory_has_run_out_in_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
