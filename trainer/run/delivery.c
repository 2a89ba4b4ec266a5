#include "trainer/run/delivery.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/storage/folder_lock.h"
#include "common/storage/location.h"
#include "common/storage/path.h"
#include "trainer/export/export.h"
#include "trainer/report/output.h"
#include "trainer/report/trial_history.h"
#include "trainer/run/stored_export.h"

#define OWN_EXPORT_DIR "export"

static const char *const tarball_names[] = {TARBALL_FILE, NULL};

static const char *const *export_names(const struct settings *settings)
{
    return export_file_names(settings->own_model.architecture);
}

static enum status prepare(struct delivery *delivery, const char *flag, const char *location,
                           const char *const *names, struct stage **stage, struct error *err)
{
    enum status st = stage_open(location, flag, delivery->settings->staging_dir, stage, err);
    if (st == STATUS_OK)
        st = output_prepare_folder(stage_folder(*stage), err);
    for (; *names && st == STATUS_OK; names++) {
        const char *folder = stage_folder(*stage);
        string_list_adopt(&delivery->ownership.locations,
                          path_join(location, *names, strlen(*names)));
        string_list_adopt(&delivery->local_files, path_join(folder, *names, strlen(*names)));
        st = output_prepare_file(folder, *names, err);
    }
    return st == STATUS_OK ? st : error_wrap(err, "--%s", flag);
}

/* Takes over `export_dir`. */
static enum status open_at(struct delivery *delivery, const struct settings *settings,
                           char *export_dir, struct error *err)
{
    *delivery = (struct delivery){.settings = settings, .export_dir = export_dir};
    if (prepare(delivery, "export_dir", export_dir, export_names(settings), &delivery->export,
                err) != STATUS_OK ||
        (settings->output_path && prepare(delivery, "output_path", settings->output_path,
                                          tarball_names, &delivery->tarball, err) != STATUS_OK))
        return error_status(err);
    if (settings->trial.history_file) {
        string_list_add(&delivery->ownership.locations, settings->trial.history_file);
        string_list_add(&delivery->local_files, settings->trial.history_file);
    }
    struct ownership *ownership = &delivery->ownership;
    if (ownership_open(ownership, settings->model_dir, err) != STATUS_OK)
        return error_status(err);
    enum status st = ownership_check(ownership, err);
    return st == STATUS_CHANGED && ownership->is_unrecorded
               ? stored_export_claim(ownership, settings, stage_folder(delivery->export), err)
               : st;
}

/* Runs that differ only in --model_dir would all have the same default --export_dir. */
static enum status give_way(struct delivery *delivery, struct error *err)
{
    const struct settings *settings = delivery->settings;
    if (err->status != STATUS_CHANGED || flags_given(settings->flags, "export_dir") ||
        !flags_given(settings->flags, "model_dir") ||
        strcmp(delivery->export_dir, settings->export_dir) != 0)
        return error_status(err);
    delivery_close(delivery);
    char *own = path_join(settings->model_dir, OWN_EXPORT_DIR, strlen(OWN_EXPORT_DIR));
    if (open_at(delivery, settings, own, err) != STATUS_OK)
        return error_status(err);
    log_warning("%s holds another run's model, so this one exports to %s", settings->export_dir,
                own);
    return STATUS_OK;
}

enum status delivery_open(struct delivery *delivery, const struct settings *settings,
                          struct error *err)
{
    enum status st = open_at(delivery, settings, alloc_string(settings->export_dir), err);
    return st == STATUS_OK ? st : give_way(delivery, err);
}

void delivery_close(struct delivery *delivery)
{
    free(delivery->export_dir);
    string_list_free(&delivery->local_files);
    ownership_close(&delivery->ownership);
    stage_close(delivery->tarball);
    stage_close(delivery->export);
    *delivery = (struct delivery){0};
}

static enum status write_model(const struct delivery *delivery, struct backend *backend,
                               const struct string_list *rank_files, struct error *err)
{
    const struct model *model = &delivery->settings->model;
    float *parameters = ALLOC_ARRAY(float, model->buffer_floats);
    enum status st = backend_read(backend, BUFFER_PARAMETERS, parameters, err);
    if (st == STATUS_OK)
        st = export_write(stage_folder(delivery->export), model,
                          delivery->settings->own_model.architecture, parameters, err);
    free(parameters);
    if (st != STATUS_OK || !delivery->tarball)
        return st;
    return export_pack(stage_folder(delivery->export), delivery->settings->own_model.architecture,
                       rank_files, stage_folder(delivery->tarball), err);
}

/* Of two runs that finish together, the second then finds the first one's files. A folder that is
 * a stage, or the run's --model_dir, is locked already. */
static enum status lock_export_dir(const struct delivery *delivery, int *lock, struct error *err)
{
    const char *folder = delivery->export_dir;
    struct stat export, model;
    bool is_locked =
        location_is_remote(folder) ||
        (stat(folder, &export) == 0 && stat(delivery->settings->model_dir, &model) == 0 &&
         export.st_dev == model.st_dev && export.st_ino == model.st_ino);
    *lock = is_locked ? -1 : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock >= 0 && !folder_lock(*lock))
        return error_set(err, STATUS_CHANGED, "another trainer is using %s", folder);
    return STATUS_OK;
}

enum status delivery_write(struct delivery *delivery, const char *model_folder,
                           struct backend *backend, const struct history *history,
                           const struct string_list *rank_files, struct error *err)
{
    int lock;
    struct ownership *ownership = &delivery->ownership;
    bool claimed = (lock_export_dir(delivery, &lock, err) == STATUS_OK &&
                    ownership_begin(ownership, model_folder, err) == STATUS_OK) ||
                   (give_way(delivery, err) == STATUS_OK &&
                    ownership_begin(ownership, model_folder, err) == STATUS_OK);
    bool done = claimed && write_model(delivery, backend, rank_files, err) == STATUS_OK &&
                trial_history_save(delivery->settings, history, err) == STATUS_OK &&
                ownership_end(ownership, &delivery->local_files, model_folder, err) == STATUS_OK;
    if (lock >= 0)
        close(lock);
    return done ? STATUS_OK : error_status(err);
}

enum status delivery_send(const struct delivery *delivery, enum status so_far, struct error *err)
{
    const struct settings *settings = delivery->settings;
    struct error later;
    if (stage_send(delivery->export, export_names(settings), &later) == STATUS_OK)
        log_info("exported the model to %s", delivery->export_dir);
    else
        so_far = error_join(err, so_far, &later);
    if (!delivery->tarball)
        return so_far;
    if (stage_send(delivery->tarball, tarball_names, &later) != STATUS_OK)
        return error_join(err, so_far, &later);
    char *location = path_join(settings->output_path, TARBALL_FILE, strlen(TARBALL_FILE));
    log_info("wrote %s", location);
    free(location);
    return so_far;
}
