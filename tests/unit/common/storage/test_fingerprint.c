#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/format/data_set.h"
#include "common/storage/fingerprint.h"
#include "tests/support/scratch.h"

static bool is_as_wanted;

static struct listing_id resumed_from(const char *folder, struct listing_id wanted)
{
    struct string_list patterns = {0};
    struct manifest manifest;
    struct listing_id fingerprint;
    struct error err;
    string_list_add(&patterns, scratch_path(folder));
    assert_ok(data_set_list(&patterns, NULL, &manifest, &err), &err);
    assert_ok(fingerprint_job(&manifest, NULL, wanted, &fingerprint, &is_as_wanted, &err), &err);
    manifest_free(&manifest);
    string_list_free(&patterns);
    return fingerprint;
}

static struct listing_id fingerprint_of(const char *folder, uint32_t version)
{
    return resumed_from(folder, (struct listing_id){.version = version});
}

/* Keeps the size and the time. */
static void set_byte(const char *path, off_t offset, char value)
{
    struct stat before;
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(fstat(fd, &before), 0);
    assert_int_equal(pwrite(fd, &value, 1, offset), 1);
    assert_int_equal(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
    close(fd);
}

static void write_zeros(const char *path, off_t size)
{
    scratch_write(path, "", 0);
    assert_int_equal(truncate(path, size), 0);
}

/* Stored positions hold these, so they can never change. */
UNIT_TEST(each_version_keeps_its_values)
{
    write_zeros("d/part-0", 100000);
    scratch_write_text("d/part-1", "small");
    struct listing_id upgraded =
        resumed_from("d", (struct listing_id){0x402822cce2d2fa14U, 2, FINGERPRINT_FIRST});
    assert_true(is_as_wanted);
    assert_int_equal(upgraded.version, FINGERPRINT_DISK);
    assert_int_equal(upgraded.fingerprint, 0x7bfa371cfd1abf42U);
    assert_int_equal(fingerprint_of("d", FINGERPRINT_STORE).fingerprint, 0x7bfa371cfd1abf42U);
    write_zeros("d/part-2", 32 << 20);
    assert_int_equal(fingerprint_of("d", FINGERPRINT_DISK).fingerprint, 0x9d4663386e26d549U);
    assert_int_equal(fingerprint_of("d", FINGERPRINT_STORE).fingerprint, 0xde70a6464531b3f6U);
    write_zeros("d/part-3", (off_t)1 << 40);
    assert_int_equal(fingerprint_of("d", FINGERPRINT_DISK).fingerprint, 0x3c80ead6fdcd90eeU);
}

static void assert_each_file_counts(off_t file_bytes, off_t offset)
{
    char paths[64][16];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        snprintf(paths[i], sizeof paths[i], "d/part-%02zu", i);
        write_zeros(paths[i], file_bytes);
    }
    uint64_t original = fingerprint_of("d", 0).fingerprint;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        set_byte(paths[i], offset, 1);
        assert_int_not_equal(fingerprint_of("d", 0).fingerprint, original);
        set_byte(paths[i], offset, 0);
        assert_int_equal(fingerprint_of("d", 0).fingerprint, original);
    }
}

UNIT_TEST(any_byte_of_any_file_counts)
{
    assert_each_file_counts(100000, 23456);
}

UNIT_TEST(every_file_of_a_huge_set_is_sampled)
{
    assert_each_file_counts((off_t)1 << 36, ((off_t)1 << 36) - 8);
}

UNIT_TEST(opening_neighbours_keeps_to_the_roots)
{
    scratch_write_text("root/a", "one");
    scratch_write_text("root/.hidden", "secret");
    scratch_write_text("other/b", "secret");
    assert_int_equal(symlink("a", "root/in"), 0);
    assert_int_equal(symlink("../other/b", "root/out"), 0);
    assert_int_equal(symlink("../other", "root/door"), 0);
    struct string_list paths = {0};
    struct data_roots *roots;
    struct error err;
    string_list_add(&paths, scratch_path("root"));
    assert_ok(data_roots_create(&paths, &roots, &err), &err);
    const char *names[] = {"root/a",       "root/in",     "root/out",
                           "root/.hidden", "root/door/b", "other/b"};
    struct file_folder folder = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct file *file = NULL;
        assert_int_equal(file_open_next(&folder, scratch_path(names[i]), roots, &file, &err),
                         i < 2 ? STATUS_OK : STATUS_DENIED);
        file_close(file);
    }
    file_folder_close(&folder);
    data_roots_destroy(roots);
    string_list_free(&paths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_unit_test(each_version_keeps_its_values),
        scratch_unit_test(opening_neighbours_keeps_to_the_roots),
        scratch_unit_test(any_byte_of_any_file_counts),
        scratch_unit_test(every_file_of_a_huge_set_is_sampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
