#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/format/data_set.h"
#include "common/storage/data_argument.h"
#include "common/storage/fingerprint.h"
#include "common/storage/output_file.h"
#include "common/storage/path.h"
#include "tests/support/scratch.h"

static struct error err;
static char listed[1000];

static void touch(const char *names)
{
    char *copy = strdup(names);
    for (char *rest = copy, *name; (name = strsep(&rest, " "));)
        scratch_write_text(name, name);
    free(copy);
}

static struct data_roots *root_at(const char *path)
{
    struct data_roots *roots;
    assert_ok(data_roots_create(&(struct string_list){(char **)&path, 1, 0}, &roots, &err), &err);
    return roots;
}

static enum status expand(const char *data, const struct data_roots *roots, struct manifest *out)
{
    struct string_list patterns = {0};
    enum status st = data_argument_patterns(data, &patterns, &err);
    if (st == STATUS_OK)
        st = data_set_list(&patterns, roots, out, &err);
    string_list_free(&patterns);
    return st;
}

/* Leaves the relative names in `listed`, a space between them. */
static enum status list(const char *data, const struct data_roots *roots)
{
    struct manifest manifest = {0};
    enum status st = expand(data, roots, &manifest);
    listed[0] = '\0';
    for (size_t i = 0, used = 0; i < manifest.count; i++)
        used += (size_t)snprintf(listed + used, sizeof listed - used, "%s%s", i ? " " : "",
                                 manifest.files[i].path + strlen(scratch_path("")));
    manifest_free(&manifest);
    return st;
}

#define assert_lists(data, roots, names)                                                           \
    do {                                                                                           \
        assert_ok(list(data, roots), &err);                                                        \
        assert_string_equal(listed, names);                                                        \
    } while (0)

UNIT_TEST(side_files_are_skipped_unless_named)
{
    touch("d/b d/a d/Z d/_SUCCESS d/.a.crc d/b.crc d/_tempting/0/c d/empty/.keep");
    assert_lists("d", NULL, "d/Z d/a d/b");
    assert_lists("./d//", NULL, "d/Z d/a d/b");
    assert_lists("d/*", NULL, "d/Z d/a d/b");
    assert_lists("d/../d/[ab]", NULL, "d/a d/b");
    assert_lists("d/_SUCCESS", NULL, "d/_SUCCESS");
    assert_lists("d/_temp*/*/c", NULL, "d/_tempting/0/c");
    assert_fails(list("d/*.gz", NULL), &err, STATUS_NOT_FOUND, "d/*.gz: matches no file");
    assert_fails(list("d/empty", NULL), &err, STATUS_NOT_FOUND, "matches no file");
    assert_fails(list("nothing", NULL), &err, STATUS_NOT_FOUND, "No such file");
}

UNIT_TEST(subfolders_are_never_dropped_silently)
{
    touch("d/top d/train/a d/test/b d/test/deep/a spark/day=1/p spark/day=2/hour=3/p");
    assert_fails(list("d/test", NULL), &err, STATUS_INVALID, "subfolder 'deep'");
    assert_lists("spark", NULL, "spark/day=1/p spark/day=2/hour=3/p");
    assert_lists("d/*/a", NULL, "d/train/a");
    assert_lists("d/**/a", NULL, "d/test/deep/a d/train/a");
    assert_lists("d/**", NULL, "d/test/b d/test/deep/a d/top d/train/a");
    scratch_symlink(".", "d/train/loop");
    assert_fails(list("d/**", NULL), &err, STATUS_LIMIT, "do symlinks loop?");
}

UNIT_TEST(what_cannot_be_read_is_an_error)
{
    touch("d/a p/a");
    scratch_symlink("gone", "d/b");
    assert_fails(list("d", NULL), &err, STATUS_NOT_FOUND, "d/b: is a symlink to a file that does");
    assert_fails(list("*/b", NULL), &err, STATUS_NOT_FOUND, "d/b: is a symlink");
    assert_int_equal(mkfifo("p/pipe", 0600), 0);
    assert_fails(list("p", NULL), &err, STATUS_INVALID, "is a pipe");
    struct file *file;
    assert_fails(file_open("p/pipe", NULL, &file, &err), &err, STATUS_INVALID, "is a pipe");
    assert_fails(list("gs://bucket/x", NULL), &err, STATUS_INVALID, "the scheme 'gs'");
}

UNIT_TEST(a_name_that_exists_is_not_a_glob)
{
    touch("run[1]/a run[1]/b[2] run[1]/b2 run1/a");
    assert_int_equal(chdir("run[1]"), 0);
    struct data_roots *roots = root_at(".");
    assert_lists("a*", roots, "run[1]/a");
    assert_lists("b[2]", roots, "run[1]/b[2]");
    assert_lists("b[23]", roots, "run[1]/b2");
    data_roots_destroy(roots);
}

UNIT_TEST(lists_read_as_people_save_them)
{
    touch("d/a d/\xc3\xa9 lists/beside lists/d/a");
    scratch_write_text("d/b c", "");
    scratch_write_text("lists/l", "\xef\xbb\xbf"
                                  "d/a \r\n\r\n\t\"d/b c\"\r./d/a\nbesi*\n  \n'd/\xc3\xa9'");
    assert_lists("@lists/l", NULL, "d/a d/b c d/\xc3\xa9 lists/beside");
    scratch_write("l", "\xff\xfe\x64\0/\0\xe9\0\r\0\n\0", 12);
    assert_lists("@l", NULL, "d/\xc3\xa9");
    scratch_write("l", "\xfe\xff\0d\0/\0a", 8);
    assert_lists("@l", NULL, "d/a");
    scratch_write("l", "\xff\xfe\0\0d\0\0\0/\0\0\0a\0\0\0", 16);
    assert_lists("@l", NULL, "d/a");
    scratch_write("l", "d\0/\0a\0", 6);
    assert_fails(list("@l", NULL), &err, STATUS_BAD_DATA, "byte order mark");
    scratch_write_text("l", "d/a\nd/typo\n");
    assert_fails(list("@l", NULL), &err, STATUS_NOT_FOUND, "d/typo");
    scratch_write_text("l", "\r\n");
    assert_fails(list("@l", NULL), &err, STATUS_NOT_FOUND, "names no file");
    scratch_write("l", "\x1f\x8b\x08\0\0", 5);
    assert_fails(list("@l", NULL), &err, STATUS_BAD_DATA, "not text");
}

UNIT_TEST(lists_take_comments_and_lose_no_name_to_them)
{
    touch("a b c off #1 #2 #3 x#4");
    scratch_write_text("take #5", "");
    scratch_write_text("y # 6", "");
    scratch_write_text("l",
                       "\xef\xbb\xbf# it's \"all\"\n  #\n#off\na # the first\nb\t#\n'c' #'s\n");
    assert_lists("@l", NULL, "a b c");
    scratch_write_text("l", "#1\n./#2\n\"#3\"\nx#4\ntake #5 # late\ny # 6\n");
    assert_lists("@l", NULL, "#1 #2 #3 take #5 x#4 y # 6");
    scratch_write_text("l", "# a\n");
    assert_fails(list("@l", NULL), &err, STATUS_NOT_FOUND, "names no file");
}

UNIT_TEST(nothing_outside_the_roots_is_opened_or_revealed)
{
    touch("root/a rootless/secret");
    scratch_symlink("../rootless/secret", "root/link");
    scratch_symlink("../rootless/missing", "root/dangling");
    scratch_symlink(scratch_path("rootless"), "root/folder");
    scratch_symlink("root", "alias");
    struct data_roots *roots = root_at("alias");
    static const char *const outside[] = {
        "rootless/secret", "rootless/missing", "rootless/*",         "missing/*",
        "root/link",       "root/dangling",    "root/folder/secret", "root/../rootless/secret",
        "root/folder/*",   "root/folder/../x", "root/../*/secret"};
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        struct file *file;
        assert_fails(list(outside[i], roots), &err, STATUS_DENIED, "--data_root");
        assert_fails(file_open(outside[i], roots, &file, &err), &err, STATUS_DENIED, "--data_root");
    }
    assert_fails(list("root/l*", roots), &err, STATUS_DENIED, "root/link: outside");
    assert_lists("alias/a*", roots, "alias/a");
    assert_fails(list("root/missing", roots), &err, STATUS_NOT_FOUND, "No such file");
    data_roots_destroy(roots);
    assert_fails(data_roots_create(&(struct string_list){(char *[]){"gone"}, 1, 0}, &roots, &err),
                 &err, STATUS_NOT_FOUND, "--data_root gone");
}

UNIT_TEST(hidden_names_below_a_root_are_not_opened_or_revealed)
{
    touch(".cache/root/a .cache/root/.netrc .cache/root/.ssh/key .cache/root/d/.b.crc");
    scratch_symlink(".ssh/key", ".cache/root/link");
    scratch_symlink(".ssh", ".cache/root/folder");
    struct data_roots *roots = root_at(".cache/root");
    assert_int_equal(chdir(".cache/root"), 0);
    static const char *const hidden[] = {".netrc", ".ssh/key",   ".ssh",          ".missing",
                                         "link",   "folder/key", "d/../.ssh/key", "d/.b.crc"};
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        struct file *file;
        assert_fails(list(hidden[i], roots), &err, STATUS_DENIED, "is hidden");
        assert_fails(file_open(hidden[i], roots, &file, &err), &err, STATUS_DENIED, "is hidden");
    }
    static const char *const globs[] = {".n*", ".*/key", ".ssh/*", "d/*.crc", "f*/key"};
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        assert_fails(list(globs[i], roots), &err, STATUS_DENIED, "--data_root");
        assert_null(strstr(err.message, "netrc"));
    }
    assert_lists("a", roots, ".cache/root/a");
    data_roots_destroy(roots);
}

UNIT_TEST(the_roots_found_for_hidden_data_admit_it)
{
    for (int i = 0; i < 100; i++) {
        char name[64], target[64];
        snprintf(name, sizeof name, "d/.part%d", i);
        touch(name);
        snprintf(target, sizeof target, "../d/.store/%d", i);
        snprintf(name, sizeof name, "d/link%d", i);
        touch(target + strlen("../"));
        scratch_symlink(target, name);
    }
    static const char *const arguments[] = {"d", "d/.part*", "d/.store"};
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        struct string_list paths = {0};
        struct data_roots *roots;
        struct manifest manifest;
        assert_ok(data_argument_roots(arguments[i], &paths, &err), &err);
        assert_ok(data_roots_create(&paths, &roots, &err), &err);
        assert_ok(expand(arguments[i], roots, &manifest), &err);
        assert_int_equal(manifest.count, 100);
        manifest_free(&manifest);
        data_roots_destroy(roots);
        string_list_free(&paths);
    }
}

static atomic_bool swapping;

static void *swap_folder_and_symlink(void *unused)
{
    while (swapping)
        renameat2(AT_FDCWD, "root/d", AT_FDCWD, "root/link", RENAME_EXCHANGE);
    return unused;
}

UNIT_TEST(a_symlink_swapped_in_does_not_lead_outside)
{
    scratch_write_text("root/d/a", "");
    scratch_write_text("outside/a", "secret");
    scratch_symlink("../outside", "root/link");
    struct data_roots *roots = root_at("root");
    pthread_t thread;
    swapping = true;
    assert_int_equal(pthread_create(&thread, NULL, swap_folder_and_symlink, NULL), 0);
    uint64_t bytes_seen = 0;
    for (size_t opened = 0; opened < 2000;) {
        struct file *file;
        if (file_open("root/d/a", roots, &file, &err) == STATUS_OK) {
            opened++;
            bytes_seen += file_info(file).size;
            file_close(file);
        }
    }
    swapping = false;
    pthread_join(thread, NULL);
    assert_int_equal(bytes_seen, 0);
    data_roots_destroy(roots);
}

UNIT_TEST(the_roots_found_for_data_admit_it_and_no_more)
{
    touch("d/1/a store/blob store/other far/a");
    scratch_symlink("../../store/blob", "d/1/a2");
    scratch_symlink("../far", "d/2");
    struct string_list paths = {0};
    struct data_roots *roots;
    assert_ok(data_argument_roots("d/*/a*", &paths, &err), &err);
    assert_int_equal(paths.count, 3);
    assert_ok(data_roots_create(&paths, &roots, &err), &err);
    assert_lists("d/*/a*", roots, "d/1/a d/1/a2 d/2/a");
    assert_fails(list("store/other", roots), &err, STATUS_DENIED, "--data_root");
    data_roots_destroy(roots);
    string_list_free(&paths);
}

UNIT_TEST(many_links_into_a_hidden_folder_need_one_more_root)
{
    for (int i = 0; i < 100; i++) {
        char *file = alloc_format("d/.git/annex/%d/key", i), *link = alloc_format("d/%d", i);
        scratch_write_text(file, "");
        scratch_symlink(file + strlen("d/"), link);
        free(link);
        free(file);
    }
    struct string_list paths = {0};
    assert_ok(data_argument_roots("d", &paths, &err), &err);
    assert_int_equal(paths.count, 2);
    assert_string_equal(paths.items[1] + strlen(paths.items[0]), "/.git");
    string_list_free(&paths);
}

static uint64_t fingerprint_of(const char *data)
{
    struct manifest manifest;
    uint64_t fingerprint;
    assert_ok(expand(data, NULL, &manifest), &err);
    assert_ok(manifest_fingerprint(&manifest, NULL, FINGERPRINT_FIRST, &fingerprint, &err), &err);
    manifest_free(&manifest);
    return fingerprint;
}

UNIT_TEST(the_first_fingerprint_survives_copying_and_nothing_else)
{
    static char large[100000];
    scratch_write("d/part-0", large, sizeof large);
    scratch_write_text("d/part-1", "small");
    /* Stored positions hold it, so it can never change. */
    const uint64_t golden = 0x402822cce2d2fa14U;
    assert_int_equal(fingerprint_of("d"), golden);
    assert_int_equal(rename("d", "moved"), 0);
    assert_int_equal(fingerprint_of("moved/*"), golden);
    assert_int_equal(rename("moved/part-1", "moved/part-2"), 0);
    uint64_t renamed = fingerprint_of("moved");
    assert_int_not_equal(renamed, golden);
    large[sizeof large / 2] = 1;
    scratch_write("moved/part-0", large, sizeof large);
    assert_int_not_equal(fingerprint_of("moved"), renamed);
}

UNIT_TEST(an_output_file_appears_only_when_committed)
{
    for (int commit = 0; commit < 2; commit++) {
        struct output_file *file;
        assert_ok(output_file_create("out", &file, &err), &err);
        assert_ok(output_file_write(file, "abc", 3, &err), &err);
        assert_fails(list(".", NULL), &err, STATUS_NOT_FOUND, "matches no file");
        if (commit)
            assert_ok(output_file_commit(file, &err), &err);
        output_file_destroy(file);
        assert_int_equal(path_exists("out"), commit);
        assert_fails(list(".*", NULL), &err, STATUS_NOT_FOUND, "matches no file");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_unit_test(side_files_are_skipped_unless_named),
        scratch_unit_test(subfolders_are_never_dropped_silently),
        scratch_unit_test(what_cannot_be_read_is_an_error),
        scratch_unit_test(a_name_that_exists_is_not_a_glob),
        scratch_unit_test(lists_read_as_people_save_them),
        scratch_unit_test(lists_take_comments_and_lose_no_name_to_them),
        scratch_unit_test(nothing_outside_the_roots_is_opened_or_revealed),
        scratch_unit_test(hidden_names_below_a_root_are_not_opened_or_revealed),
        scratch_unit_test(the_roots_found_for_hidden_data_admit_it),
        scratch_unit_test(a_symlink_swapped_in_does_not_lead_outside),
        scratch_unit_test(many_links_into_a_hidden_folder_need_one_more_root),
        scratch_unit_test(the_roots_found_for_data_admit_it_and_no_more),
        scratch_unit_test(the_first_fingerprint_survives_copying_and_nothing_else),
        scratch_unit_test(an_output_file_appears_only_when_committed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
