#include "dispatcher/rpc/length_store.h"
#include "tests/support/scratch.h"

/* What the first release wrote for `counted`. Every later one must read it. */
static const uint8_t version_1[] = {
    0x4d, 0x52, 0x4c, 0x4e, 0x01, 0xac, 0x02, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
    0x01, 0xf0, 0x2e, 0x04, 0x2f, 0x61, 0x20, 0x62, 0x2a, 0xd2, 0x7b, 0x3a, 0x67, 0x49, 0x2e, 0x2f};
static const uint8_t version_2[] = {0x4d, 0x52, 0x4c, 0x4e, 0x02, 0xac, 0x02, 0xfe, 0xff,
                                    0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01, 0x05,
                                    0x09, 0xf0, 0x2e, 0x04, 0x2f, 0x61, 0x20, 0x62, 0x2b,
                                    0xff, 0x47, 0xac, 0x01, 0xb8, 0x12, 0x16};
static const struct manifest_file counted = {
    "/a b", {.size = 300, .mtime_ns = -2, .ctime_ns = 5, .inode = 9}};

static int64_t length_of(struct manifest_file file, enum status expected)
{
    struct catalog *catalog = catalog_create(10);
    struct error err;
    assert_int_equal(length_store_load(scratch_path("state"), catalog, &err), expected);
    int64_t records = catalog_hold(catalog, &file)->records;
    catalog_destroy(catalog);
    return records;
}

UNIT_TEST(version_1_holds_for_files_that_are_older_than_it)
{
    scratch_write("state/lengths", version_1, sizeof version_1);
    assert_int_equal(length_of(counted, STATUS_OK), 6000);
    struct manifest_file replaced = counted;
    replaced.info.ctime_ns = INT64_MAX;
    assert_int_equal(length_of(replaced, STATUS_OK), CATALOG_UNCOUNTED);
}

UNIT_TEST(version_2_is_written_and_read)
{
    assert_int_equal(length_of(counted, STATUS_OK), CATALOG_UNCOUNTED);
    struct catalog *catalog = catalog_create(10);
    catalog_set_length(catalog, &counted, 6000);
    catalog_hold(catalog, &(struct manifest_file){.path = "/uncounted"});
    struct bytes encoded = {0};
    length_store_encode(catalog, &encoded);
    assert_int_equal(encoded.size, sizeof version_2);
    assert_memory_equal(encoded.data, version_2, sizeof version_2);

    struct error err;
    assert_ok(length_store_save(scratch_path("state"), bytes_span(&encoded), &err), &err);
    assert_int_equal(length_of(counted, STATUS_OK), 6000);
    struct manifest_file rewritten = counted, swapped = counted;
    rewritten.info.ctime_ns++;
    swapped.info.inode++;
    assert_int_equal(length_of(rewritten, STATUS_OK), CATALOG_UNCOUNTED);
    assert_int_equal(length_of(swapped, STATUS_OK), CATALOG_UNCOUNTED);
    bytes_free(&encoded);
    catalog_destroy(catalog);
}

UNIT_TEST(a_damaged_store_gives_no_length)
{
    for (size_t at = 0; at < sizeof version_1; at++) {
        uint8_t damaged[sizeof version_1];
        memcpy(damaged, version_1, sizeof damaged);
        damaged[at] ^= 4;
        scratch_write("state/lengths", damaged, at % 2 ? sizeof damaged : at);
        assert_int_equal(length_of(counted, STATUS_BAD_DATA), CATALOG_UNCOUNTED);
    }
}

UNIT_TEST(the_catalog_forgets_the_oldest_spare_file)
{
    struct catalog *catalog = catalog_create(2);
    struct catalog_file *held = catalog_hold(catalog, &counted);
    catalog_set_length(catalog, &counted, 9);
    for (uint64_t size = 1; size <= 3; size++)
        catalog_set_length(catalog, &(struct manifest_file){"/x", {.size = size, .mtime_ns = 0}},
                           5);
    assert_int_equal(held->records, 9);
    assert_int_equal(
        catalog_hold(catalog, &(struct manifest_file){"/x", {.size = 2, .mtime_ns = 0}})->records,
        5);
    assert_int_equal(
        catalog_hold(catalog, &(struct manifest_file){"/x", {.size = 1, .mtime_ns = 0}})->records,
        CATALOG_UNCOUNTED);
    catalog_destroy(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_unit_test(version_1_holds_for_files_that_are_older_than_it),
        scratch_unit_test(version_2_is_written_and_read),
        scratch_unit_test(a_damaged_store_gives_no_length),
        cmocka_unit_test(the_catalog_forgets_the_oldest_spare_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
