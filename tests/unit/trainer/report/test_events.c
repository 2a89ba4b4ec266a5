/* What TensorBoard makes of the files is checked in tests/tensorflow. */
#include <stdio.h>

#include "common/format/tfrecord/record_frame.h"
#include "common/storage/path.h"
#include "tests/support/full_disk.h"
#include "tests/support/scratch.h"
#include "trainer/report/events.h"

/* Another program's file, from a clock that is far ahead of ours. */
#define FOREIGN "run/events.out.tfevents.9000000000.zebra.7.0.v2"
#define FIRST "run/events.out.tfevents.9000000001.millrace.v1"
#define SECOND "run/events.out.tfevents.9000000002.millrace.v1"

enum {
    OPENING_EVENTS = 2
};

static struct error err;

/* Fails the test unless the file is whole records from end to end. */
static size_t count_points(const char *path)
{
    static uint8_t content[1 << 20];
    FILE *file = fopen(path, "re");
    ASSERT(file);
    size_t size = fread(content, 1, sizeof content, file), at = 0, count = 0;
    fclose(file);
    for (uint64_t length; at < size; count++) {
        assert_true(record_frame_checks(content + at, sizeof length));
        memcpy(&length, content + at, sizeof length);
        assert_true(record_frame_checks(content + at + RECORD_HEADER_BYTES, length));
        at += RECORD_HEADER_BYTES + length + RECORD_FOOTER_BYTES;
    }
    assert_int_equal(at, size);
    return count - OPENING_EVENTS;
}

static void log_run(uint64_t first_step, uint64_t last_step)
{
    struct events *events;
    assert_ok(events_open("run", first_step, &events, &err), &err);
    for (uint64_t step = first_step + 1; step <= last_step; step++)
        assert_ok(events_add(events, "loss", step, 0.5, &err), &err);
    events_close(events);
}

UNIT_TEST(each_run_sorts_last_and_cuts_off_what_it_will_redo)
{
    scratch_write_text(FOREIGN, "theirs");
    log_run(0, 5000);
    assert_int_equal(count_points(FIRST), 5000);
    log_run(3000, 3010);
    assert_int_equal(count_points(FIRST), 3000);
    assert_int_equal(count_points(SECOND), 10);
    log_run(2999, 2999);
    assert_int_equal(count_points(FIRST), 2999);
    assert_int_equal(count_points(SECOND), 0);
}

UNIT_TEST(only_our_files_are_removed)
{
    assert_ok(events_remove("run", &err), &err);
    const char *others[] = {FOREIGN, FIRST ".copy", "run/events.out.tfevents.1", "run/weights"};
    scratch_write_text(FOREIGN, "theirs");
    log_run(0, 1);
    log_run(1, 2);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        scratch_write_text(others[i], "theirs");
    assert_true(path_exists(FIRST) && path_exists(SECOND));
    assert_ok(events_remove("run", &err), &err);
    assert_false(path_exists(FIRST) || path_exists(SECOND));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_true(path_exists(others[i]));
}

UNIT_TEST(a_disk_that_was_full_for_a_while_loses_nothing)
{
    scratch_write_text(FOREIGN, "theirs");
    struct events *events;
    assert_ok(events_open("run", 0, &events, &err), &err);
    for (uint64_t step = 1; step <= 10; step++)
        assert_ok(events_add(events, "loss", step, 0.5, &err), &err);
    full_disk_after(200);
    enum status st = events_flush(events, &err);
    full_disk_after(RLIM_INFINITY);
    assert_fails(st, &err, STATUS_IO, "write " FIRST);
    assert_ok(events_flush(events, &err), &err);
    assert_int_equal(count_points(FIRST), 10);
    events_close(events);
}

UNIT_TEST(a_missing_folder_is_named)
{
    struct events *events = NULL;
    assert_fails(events_open("none", 0, &events, &err), &err, STATUS_NOT_FOUND, "none/events.out");
    events_close(events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_unit_test(each_run_sorts_last_and_cuts_off_what_it_will_redo),
        scratch_unit_test(only_our_files_are_removed),
        scratch_unit_test(a_disk_that_was_full_for_a_while_loses_nothing),
        scratch_unit_test(a_missing_folder_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
