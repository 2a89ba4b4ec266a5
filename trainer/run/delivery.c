#include "trainer/run/delivery.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/storage/path.h"
#include "trainer/export/export.h"
#include "trainer/export/tarball.h"
#include "trainer/output.h"

#define TARBALL_FILE "model.tar.gz"

static const char *const tarball_names[] = {TARBALL_FILE, NULL};

static const char *const *export_names(const struct settings *settings)
{
    return export_file_names(settings->own_model.architecture);
}

static enum status prepare(const struct settings *settings, const char *flag, const char *place,
                           const char *const *names, struct stage **stage, struct error *err)
{
    enum status st = stage_open(place, flag, settings->staging_dir, stage, err);
    if (st == STATUS_OK)
        st = output_prepare_folder(stage_folder(*stage), err);
    for (; *names && st == STATUS_OK; names++)
        st = output_prepare_file(stage_folder(*stage), *names, err);
    return st == STATUS_OK ? st : error_wrap(err, "--%s", flag);
}

enum status delivery_open(struct delivery *delivery, const struct settings *settings,
                          struct error *err)
{
    delivery->settings = settings;
    enum status st = prepare(settings, "export_dir", settings->export_dir, export_names(settings),
                             &delivery->export, err);
    if (st != STATUS_OK || !settings->output_path)
        return st;
    return prepare(settings, "output_path", settings->output_path, tarball_names,
                   &delivery->tarball, err);
}

void delivery_close(struct delivery *delivery)
{
    stage_close(delivery->tarball);
    stage_close(delivery->export);
    *delivery = (struct delivery){0};
}

static enum status pack(const struct delivery *delivery, const struct string_list *rank_files,
                        struct error *err)
{
    struct string_list files = {0};
    for (size_t i = 0; i < rank_files->count; i++)
        string_list_add(&files, rank_files->items[i]);
    for (const char *const *name = export_names(delivery->settings); *name; name++)
        string_list_adopt(&files, alloc_format("%s/%s", stage_folder(delivery->export), *name));
    char *path = path_join(stage_folder(delivery->tarball), TARBALL_FILE, strlen(TARBALL_FILE));
    enum status st = tarball_write(path, (const char *const *)files.items, files.count, err);
    free(path);
    string_list_free(&files);
    return st;
}

enum status delivery_write(const struct delivery *delivery, struct backend *backend,
                           const struct string_list *rank_files, struct error *err)
{
    const struct model *model = &delivery->settings->model;
    float *parameters = ALLOC_ARRAY(float, model->buffer_floats);
    enum status st = backend_read(backend, BUFFER_PARAMETERS, parameters, err);
    if (st == STATUS_OK)
        st = export_write(stage_folder(delivery->export), model,
                          delivery->settings->own_model.architecture, parameters, err);
    free(parameters);
    return st == STATUS_OK && delivery->tarball ? pack(delivery, rank_files, err) : st;
}

enum status delivery_send(const struct delivery *delivery, enum status so_far, struct error *err)
{
    const struct settings *settings = delivery->settings;
    struct error later;
    if (stage_send(delivery->export, export_names(settings), &later) == STATUS_OK)
        log_info("exported the model to %s", settings->export_dir);
    else
        so_far = error_join(err, so_far, &later);
    if (!delivery->tarball)
        return so_far;
    if (stage_send(delivery->tarball, tarball_names, &later) != STATUS_OK)
        return error_join(err, so_far, &later);
    char *place = path_join(settings->output_path, TARBALL_FILE, strlen(TARBALL_FILE));
    log_info("wrote %s", place);
    free(place);
    return so_far;
}
