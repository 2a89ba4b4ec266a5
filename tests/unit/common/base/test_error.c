#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "common/base/alloc.h"
#include "tests/support/unit.h"

UNIT_TEST(context_goes_in_front_and_remarks_behind)
{
    struct error err;
    assert_int_equal(error_set(&err, STATUS_LIMIT, "over %d", 5), STATUS_LIMIT);
    assert_int_equal(error_wrap(&err, "job %d", 7), STATUS_LIMIT);
    error_append(&err, " (%s)", "worker");
    assert_string_equal(err.message, "job 7: over 5 (worker)");
}

UNIT_TEST(a_message_may_quote_itself_and_stays_text)
{
    struct error err;
    error_format(&err, STATUS_IO, "%s", "100%s");
    error_format(&err, STATUS_TIMEOUT, "after %s", err.message);
    error_prefix(&err, "a");
    assert_int_equal(err.status, STATUS_TIMEOUT);
    assert_string_equal(err.message, "a: after 100%s");
}

UNIT_TEST(errno_gives_the_nearest_status)
{
    static const struct {
        int number;
        enum status status;
    } cases[] = {{ENOENT, STATUS_NOT_FOUND},
                 {ENOTDIR, STATUS_NOT_FOUND},
                 {EACCES, STATUS_DENIED},
                 {EPERM, STATUS_DENIED},
                 {EMFILE, STATUS_UNAVAILABLE},
                 {ENOSPC, STATUS_IO},
                 {0, STATUS_IO}};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(error_from_errno(&err, cases[i].number, "open %s", "a"), &err, cases[i].status,
                     "open a: ");
        assert_string_equal(err.message + strlen("open a: "), strerror(cases[i].number));
    }
}

UNIT_TEST(only_an_overlong_message_loses_its_middle)
{
    static char path[5 * ERROR_MESSAGE_BYTES];
    for (size_t length = 0; length < sizeof path; path[length++] = 'x') {
        struct error err;
        error_format(&err, STATUS_IO, "cause");
        error_prefix(&err, "open %s", path);
        size_t whole = strlen("open : cause") + length, kept = strlen(err.message);
        assert_memory_equal(err.message, "open ", strlen("open "));
        assert_string_equal(err.message + kept - strlen(": cause"), ": cause");
        assert_int_equal(kept, whole < ERROR_MESSAGE_BYTES ? whole : ERROR_MESSAGE_BYTES - 1);
        assert_int_equal(strstr(err.message, "...") != NULL, whole >= ERROR_MESSAGE_BYTES);
    }
}

static bool is_trapped(void (*call)(void), struct error *err)
{
    struct error_trap trap;
    if (setjmp(trap.jump)) {
        *err = trap.error;
        return true;
    }
    error_trap_set(&trap);
    call();
    error_trap_clear(&trap);
    return false;
}

static void overflow(void)
{
    free(alloc_zeroed(SIZE_MAX, 2));
}

static void fail_after_an_inner_trap(void)
{
    struct error err = {0};
    assert_true(is_trapped(overflow, &err));
    assert_non_null(strstr(err.message, "out of memory"));
    ASSERT(err.status == STATUS_OK);
}

UNIT_TEST(a_fatal_error_goes_to_the_innermost_trap)
{
    struct error err;
    assert_true(is_trapped(fail_after_an_inner_trap, &err));
    assert_non_null(strstr(err.message, "expected err.status == STATUS_OK"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_in_front_and_remarks_behind),
        cmocka_unit_test(a_message_may_quote_itself_and_stays_text),
        cmocka_unit_test(errno_gives_the_nearest_status),
        cmocka_unit_test(only_an_overlong_message_loses_its_middle),
        cmocka_unit_test(a_fatal_error_goes_to_the_innermost_trap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
