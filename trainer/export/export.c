#include "trainer/export/export.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/path.h"
#include "trainer/export/keras_file.h"
#include "trainer/export/saved_model.h"

enum format {
    FORMAT_SAVED_MODEL,
    FORMAT_KERAS,
    FORMAT_COUNT
};

const char *const export_file_names[FORMAT_COUNT + 1] = {
    [FORMAT_SAVED_MODEL] = "saved_model.pb",
    [FORMAT_KERAS] = "model.keras",
};

static enum status (*const writers[FORMAT_COUNT])(const struct outline *, struct output_file *,
                                                  struct error *) = {
    [FORMAT_SAVED_MODEL] = saved_model_write,
    [FORMAT_KERAS] = keras_file_write,
};

enum status export_check(const struct model *model, struct error *err)
{
    size_t limit =
        model_is_simple(model) ? SAVED_MODEL_PARAMETERS_MAX : SAVED_MODEL_GRAPH_PARAMETERS_MAX;
    if (model->parameter_count <= limit)
        return outline_check(model, err);
    return error_set(err, STATUS_LIMIT,
                     "the model is too large to export: it has %zu parameters, and %s is limited "
                     "to 2 GiB, or %zu parameters",
                     model->parameter_count, export_file_names[FORMAT_SAVED_MODEL], limit);
}

/* The caller destroys *file, even after a failure. */
static enum status prepare(const char *folder, enum format format, const struct outline *outline,
                           struct output_file **file, struct error *err)
{
    const char *name = export_file_names[format];
    char *path = path_join(folder, name, strlen(name));
    enum status st = output_file_create(path, file, err);
    free(path);
    if (st == STATUS_OK)
        st = writers[format](outline, *file, err);
    return st == STATUS_OK ? output_file_finish(*file, err) : st;
}

enum status export_write(const char *folder, const struct model *model, const float *parameters,
                         struct error *err)
{
    if (export_check(model, err) != STATUS_OK || output_file_make_folders(folder, err) != STATUS_OK)
        return error_status(err);

    struct outline *outline = outline_create(model, parameters);
    struct output_file *files[FORMAT_COUNT] = {0};
    enum status st = STATUS_OK;
    for (enum format format = 0; format < FORMAT_COUNT && st == STATUS_OK; format++)
        st = prepare(folder, format, outline, &files[format], err);
    for (enum format format = 0; format < FORMAT_COUNT; format++) {
        if (st == STATUS_OK)
            st = output_file_commit(files[format], err);
        output_file_destroy(files[format]);
    }
    outline_destroy(outline);
    return st;
}
