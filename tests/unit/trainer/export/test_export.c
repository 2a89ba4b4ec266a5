/* What the formats hold is checked in tests/tensorflow. These are their limits and failures. */
#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <sys/stat.h>

#include "common/base/alloc.h"
#include "common/base/random.h"
#include "tests/support/full_disk.h"
#include "tests/support/scratch.h"
#include "trainer/export/export.h"
#include "trainer/export/saved_model.h"
#include "trainer/export/tarball.h"
#include "trainer/model/layer_list.h"

static struct error err;
static struct model model;
static float zeros[1 << 16];

static void describe(const char *layers, struct shape input)
{
    assert_ok(layer_list_parse(layers, input, 10, &model, &err), &err);
}

static struct stat status_of(const char *path)
{
    struct stat found;
    assert_int_equal(stat(path, &found), 0);
    return found;
}

static int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    ASSERT(listing);
    int count = -2;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

UNIT_TEST(a_model_over_2_gib_is_refused)
{
    describe("flatten,dense:8186", (struct shape){256, 256, 1});
    assert_ok(export_check(&model, &err), &err);
    describe("flatten,dense:8192", (struct shape){256, 256, 1});
    assert_fails(export_check(&model, &err), &err, STATUS_LIMIT, "limited to 2 GiB");
    assert_fails(export_write("out", &model, NULL, NULL, &err), &err, STATUS_LIMIT, "too large");
}

UNIT_TEST(the_longest_graph_fits_in_what_the_limit_leaves)
{
    model = (struct model){.input = {1, 1, 2}};
    for (size_t i = 0; i < MODEL_LAYERS_MAX; i++) {
        struct layer layer = {.kind = i % 2 ? LAYER_DENSE : LAYER_CONV, .units = 2};
        layer.activation = i + 1 < MODEL_LAYERS_MAX ? ACTIVATION_RELU : ACTIVATION_SOFTMAX;
        layer.window_height = layer.window_width = 1;
        assert_ok(model_add(&model, layer, &err), &err);
    }
    assert_ok(export_write("new/out", &model, NULL, zeros, &err), &err);
    assert_in_range(status_of("new/out/saved_model.pb").st_size, 1,
                    INT32_MAX - SAVED_MODEL_PARAMETERS_MAX * sizeof(float));
}

UNIT_TEST(the_widest_graph_fits_in_what_its_limit_leaves)
{
    model = (struct model){.input = {1, 1, 2}};
    struct layer norm = {.kind = LAYER_BATCH_NORM, .epsilon = 1};
    struct layer pool = {.kind = LAYER_AVERAGE_POOL, .window_height = 1, .window_width = 1};
    struct layer add = {.kind = LAYER_ADD, .source_count = LAYER_SOURCES_MAX};
    add.activation = ACTIVATION_RELU;
    for (size_t i = 0; i < LAYER_SOURCES_MAX; i++)
        add.sources[i] = 2;
    assert_ok(model_add(&model, norm, &err), &err);
    assert_ok(model_add(&model, pool, &err), &err);
    while (model.layer_count < MODEL_LAYERS_MAX) {
        add.sources[0] = (uint16_t)model.layer_count;
        assert_ok(model_add(&model, add, &err), &err);
    }
    assert_ok(model_finish(&model, LOSS_SQUARED_ERROR, &err), &err);
    assert_ok(export_write("out", &model, NULL, zeros, &err), &err);
    assert_in_range(status_of("out/saved_model.pb").st_size, 1,
                    INT32_MAX - SAVED_MODEL_GRAPH_PARAMETERS_MAX * sizeof(float));
}

UNIT_TEST(a_pool_that_keras_cannot_pad_is_refused)
{
    model = (struct model){.input = {4, 4, 1}};
    struct layer pool = {LAYER_MAX_POOL, .window_height = 2, .window_width = 2, .padding.top = 1};
    assert_ok(model_add(&model, pool, &err), &err);
    assert_fails(export_check(&model, &err), &err, STATUS_INVALID, "layer 1 cannot be exported");
}

UNIT_TEST(a_full_disk_leaves_the_last_export_whole)
{
    describe("conv:4:3,pool:2,flatten", (struct shape){8, 8, 1});
    assert_ok(export_write("out", &model, NULL, zeros, &err), &err);
    struct stat saved = status_of("out/saved_model.pb"), keras = status_of("out/model.keras");
    assert_true(saved.st_size < keras.st_size);

    const off_t sizes[] = {saved.st_size, keras.st_size};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        full_disk_after((rlim_t)sizes[i] - 1);
        enum status st = export_write("out", &model, NULL, zeros, &err);
        full_disk_after(RLIM_INFINITY);
        assert_fails(st, &err, STATUS_IO, export_file_names(NULL)[i]);
        assert_contains(err.message, "too large");
        assert_int_equal(status_of("out/saved_model.pb").st_ino, saved.st_ino);
        assert_int_equal(status_of("out/model.keras").st_ino, keras.st_ino);
        assert_int_equal(count_entries("out"), 2);
    }
}

static void assert_member(struct archive *archive, const char *name, const void *data, size_t size)
{
    struct archive_entry *entry;
    assert_int_equal(archive_read_next_header(archive, &entry), ARCHIVE_OK);
    assert_string_equal(archive_entry_pathname(entry), name);
    assert_int_equal(archive_entry_mode(entry), AE_IFREG | 0644);
    char *content = alloc_bytes(size + 1);
    assert_int_equal(archive_read_data(archive, content, size + 1), size);
    assert_memory_equal(content, data, size);
    free(content);
}

UNIT_TEST(a_tarball_holds_each_file_at_the_top)
{
    static float noise[600000];
    struct random random = {1};
    for (size_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = random_float(&random);
    char *odd_name = alloc_format("\xc3\xa9\xff %0150d", 0);
    scratch_write("a/b/large", noise, sizeof noise);
    scratch_write_text("a/empty", "");
    scratch_write_text(odd_name, "odd");
    const char *files[] = {"a/b/large", scratch_path("a/empty"), odd_name};
    assert_ok(tarball_write("model.tar.gz", files, COUNT_OF(files), &err), &err);

    struct archive *archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    assert_int_equal(archive_read_open_filename(archive, "model.tar.gz", 4096), ARCHIVE_OK);
    assert_int_equal(archive_filter_code(archive, 0), ARCHIVE_FILTER_GZIP);
    assert_member(archive, "large", noise, sizeof noise);
    assert_member(archive, "empty", "", 0);
    assert_member(archive, odd_name, "odd", 3);
    struct archive_entry *entry;
    assert_int_equal(archive_read_next_header(archive, &entry), ARCHIVE_EOF);
    archive_read_free(archive);
    free(odd_name);
}

UNIT_TEST(a_tarball_that_fails_leaves_the_last_one)
{
    scratch_write_text("out/t.gz", "old");
    scratch_write_text("a/x", "1");
    scratch_write_text("b/x", "2");
    const char *twins[] = {"a/x", "b/x"}, *missing[] = {"a/x", "a/y"}, *folder[] = {"a"};
    assert_fails(tarball_write("out/t.gz", twins, 2, &err), &err, STATUS_INVALID, "a/x and b/x");
    assert_fails(tarball_write("out/t.gz", missing, 2, &err), &err, STATUS_NOT_FOUND, "a/y");
    assert_fails(tarball_write("out/t.gz", folder, 1, &err), &err, STATUS_INVALID, "a folder");
    assert_fails(tarball_write("no/t.gz", twins, 1, &err), &err, STATUS_NOT_FOUND, "no/t.gz");
    full_disk_after(20);
    enum status st = tarball_write("out/t.gz", twins, 1, &err);
    full_disk_after(RLIM_INFINITY);
    assert_fails(st, &err, STATUS_IO, "write out/t.gz");
    assert_int_equal(status_of("out/t.gz").st_size, 3);
    assert_int_equal(count_entries("out"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_unit_test(a_model_over_2_gib_is_refused),
        scratch_unit_test(the_longest_graph_fits_in_what_the_limit_leaves),
        scratch_unit_test(the_widest_graph_fits_in_what_its_limit_leaves),
        scratch_unit_test(a_pool_that_keras_cannot_pad_is_refused),
        scratch_unit_test(a_full_disk_leaves_the_last_export_whole),
        scratch_unit_test(a_tarball_holds_each_file_at_the_top),
        scratch_unit_test(a_tarball_that_fails_leaves_the_last_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
