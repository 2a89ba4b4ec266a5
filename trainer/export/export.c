#include "trainer/export/export.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/path.h"
#include "trainer/export/keras_file.h"
#include "trainer/export/keras_weights.h"
#include "trainer/export/saved_model.h"
#include "trainer/export/tarball.h"

#define SAVED_MODEL_FILE "saved_model.pb"
#define KERAS_FILE "model.keras"
/* Not Keras' usual model.weights.h5, which may well be what the run started from. */
#define ORIGINAL_WEIGHTS_FILE "trained.weights.h5"

enum format {
    FORMAT_SAVED_MODEL,
    FORMAT_KERAS,
    FORMAT_ORIGINAL_WEIGHTS,
    FORMAT_COUNT
};

struct source {
    const struct model *model;
    const char *architecture;
    const float *parameters;
    struct export_graph *export_graph;
};

/* By format. */
const char *const *export_file_names(const char *architecture)
{
    static const char *const always[] = {SAVED_MODEL_FILE, KERAS_FILE, NULL};
    static const char *const all[] = {SAVED_MODEL_FILE, KERAS_FILE, ORIGINAL_WEIGHTS_FILE, NULL};
    return architecture ? all : always;
}

enum status export_check(const struct model *model, struct error *err)
{
    size_t limit =
        model_is_simple(model) ? SAVED_MODEL_PARAMETERS_MAX : SAVED_MODEL_GRAPH_PARAMETERS_MAX;
    if (model->parameter_count <= limit)
        return export_graph_check(model, err);
    return error_set(err, STATUS_LIMIT,
                     "the model is too large to export: it has %zu parameters, and %s is limited "
                     "to 2 GiB, or %zu parameters",
                     model->parameter_count, SAVED_MODEL_FILE, limit);
}

static enum status write_format(enum format format, const struct source *source,
                                struct output_file *file, struct error *err)
{
    if (format == FORMAT_SAVED_MODEL)
        return saved_model_write(source->export_graph, file, err);
    if (format == FORMAT_KERAS)
        return keras_file_write(source->export_graph, file, err);
    return keras_weights_write_original(source->architecture, source->model, source->parameters,
                                        file, err);
}

/* The caller destroys *file, even after a failure. */
static enum status prepare(const char *folder, enum format format, const struct source *source,
                           struct output_file **file, struct error *err)
{
    const char *name = export_file_names(source->architecture)[format];
    char *path = path_join(folder, name, strlen(name));
    enum status st = output_file_create(path, file, err);
    free(path);
    if (st == STATUS_OK)
        st = write_format(format, source, *file, err);
    return st == STATUS_OK ? output_file_finish(*file, err) : st;
}

enum status export_write(const char *folder, const struct model *model, const char *architecture,
                         const float *parameters, struct error *err)
{
    if (export_check(model, err) != STATUS_OK || output_file_make_folders(folder, err) != STATUS_OK)
        return error_status(err);

    struct source source = {model, architecture, parameters,
                            export_graph_create(model, parameters)};
    const char *const *names = export_file_names(architecture);
    struct output_file *files[FORMAT_COUNT] = {0};
    enum status st = STATUS_OK;
    for (enum format format = 0; names[format] && st == STATUS_OK; format++)
        st = prepare(folder, format, &source, &files[format], err);
    for (enum format format = 0; names[format]; format++) {
        if (st == STATUS_OK)
            st = output_file_commit(files[format], err);
        output_file_destroy(files[format]);
    }
    export_graph_destroy(source.export_graph);
    return st;
}

enum status export_pack(const char *folder, const char *architecture,
                        const struct string_list *rank_files, const char *to_folder,
                        struct error *err)
{
    struct string_list files = {0};
    string_list_add_all(&files, rank_files);
    for (const char *const *name = export_file_names(architecture); *name; name++)
        string_list_adopt(&files, alloc_format("%s/%s", folder, *name));
    char *path = path_join(to_folder, TARBALL_FILE, strlen(TARBALL_FILE));
    enum status st = tarball_write(path, (const char *const *)files.items, files.count, err);
    free(path);
    string_list_free(&files);
    return st;
}
