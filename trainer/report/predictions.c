#include "trainer/report/predictions.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/storage/location.h"
#include "common/storage/output_file.h"
#include "common/storage/path.h"
#include "common/storage/remote/remote.h"
#include "common/storage/stage.h"
#include "trainer/report/output.h"

#define LINE_START "{\"record\": "

struct predictions_file {
    const char *path;
    char *target;              /* that, or where it leads if it is a link to a regular file */
    XXH64_state_t *digest;     /* of the draft */
    struct output_file *draft; /* for a regular file */
    FILE *stream;              /* for anything else */
    struct stage *stage;       /* for a URL, with the draft in it */
};

static PRINTF_LIKE(2, 3) void print(struct bytes *out, const char *format, ...)
{
    char text[80];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bytes_append(out, text, (size_t)length);
}

static void print_list(struct bytes *out, const char *key, const float *values, size_t count)
{
    print(out, ", \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        if (isfinite(values[i]))
            print(out, "%s%.9g", i ? ", " : "", (double)values[i]);
        else
            print(out, "%snull", i ? ", " : "");
    }
    print(out, "]");
}

static void print_record(struct bytes *out, struct head head, const struct batch *batch,
                         size_t example, const float *row)
{
    bool likelihoods =
        head.activation == ACTIVATION_SOFTMAX || head.activation == ACTIVATION_SIGMOID;
    if (head.outputs == 1 && head.loss != LOSS_SQUARED_ERROR)
        print(out, ", \"prediction\": %d", row[0] > (likelihoods ? 0.5F : 0));
    else if (head.loss != LOSS_SQUARED_ERROR || head.activation == ACTIVATION_SOFTMAX)
        print(out, ", \"prediction\": %" PRIu32, loss_first_largest(row, head.outputs));
    if (batch->labels)
        print(out, ", \"label\": %" PRId32, batch->labels[example]);
    if (batch->targets)
        print_list(out, "target", batch->targets + example * head.outputs, head.outputs);
    print_list(out, likelihoods ? "probabilities" : "outputs", row, head.outputs);
}

enum status predictions_format(struct bytes *lines, struct head head, const struct batch *batch,
                               const uint64_t *places, const float *outputs, struct error *err)
{
    for (size_t i = 0; i < batch->count; i++) {
        const float *row = outputs + i * head.outputs;
        for (size_t c = 0; c < head.outputs; c++)
            if (!isfinite(row[c]))
                return error_set(err, STATUS_BAD_DATA,
                                 "the prediction for record %" PRIu64 " is not finite", places[i]);
        print(lines, LINE_START "%" PRIu64, places[i]);
        print_record(lines, head, batch, i, row);
        print(lines, "}\n");
    }
    return STATUS_OK;
}

/* --predict is easily taken for the flag that names the records to predict. */
static enum status refuse_to_overwrite(const char *path, struct error *err)
{
    return error_set(err, STATUS_INVALID,
                     "%s would be overwritten, and holds something other than predictions. "
                     "The records to predict go in --images_labels",
                     path);
}

static enum status check_expendable(const char *path, struct error *err)
{
    struct stat found;
    if (stat(path, &found) != 0 || !S_ISREG(found.st_mode) || found.st_size == 0)
        return STATUS_OK;
    FILE *old = fopen(path, "re");
    if (!old)
        return error_from_errno(err, errno, "open %s", path);
    char start[sizeof LINE_START];
    bool ours = fgets(start, sizeof start, old) && strcmp(start, LINE_START) == 0;
    fclose(old);
    return ours ? STATUS_OK : refuse_to_overwrite(path, err);
}

static enum status check_url_expendable(const char *url, struct error *err)
{
    struct store_object old = {0};
    enum status st = remote_examine(url, &old, err);
    if (st != STATUS_OK && st != STATUS_NOT_FOUND)
        return st;
    if (old.is_folder || !*basename(url) || !strchr(strstr(url, "://") + strlen("://"), '/'))
        return error_from_errno(err, EISDIR, "open %s", url);
    if (old.size == 0)
        return STATUS_OK;
    char start[sizeof LINE_START] = "";
    if (remote_read(url, &old, 0, start, min_u64(old.size, strlen(LINE_START)), err) != STATUS_OK)
        return error_status(err);
    return strcmp(start, LINE_START) == 0 ? STATUS_OK : refuse_to_overwrite(url, err);
}

static enum status open_url(struct predictions_file *file, const char *staging_dir,
                            struct error *err)
{
    if (check_url_expendable(file->path, err) != STATUS_OK)
        return error_status(err);
    const char *name = basename(file->path);
    char *folder = path_parent(file->path);
    enum status st = stage_open(folder, name, staging_dir, &file->stage, err);
    free(folder);
    if (st != STATUS_OK)
        return st;
    char *path = path_join(stage_folder(file->stage), name, strlen(name));
    st = output_file_create(path, &file->draft, err);
    free(path);
    return st;
}

static enum status open_path(struct predictions_file *file, struct error *err)
{
    if (check_expendable(file->path, err) != STATUS_OK)
        return error_status(err);
    /* A pipe, a device or another link is written to, not replaced. A folder fails here. */
    struct stat found;
    if (!*basename(file->path) || (lstat(file->target, &found) == 0 && !S_ISREG(found.st_mode))) {
        file->stream = fopen(file->path, "we");
        return file->stream ? STATUS_OK : error_from_errno(err, errno, "open %s", file->path);
    }
    char *folder = path_parent(file->target);
    enum status st = output_file_make_folders(folder, err);
    if (st == STATUS_OK)
        st = output_prepare_file(folder, basename(file->target), err);
    free(folder);
    return st == STATUS_OK ? output_file_create(file->target, &file->draft, err) : st;
}

/* Opened again under another name, a redirected stream would be emptied and then written twice. */
static bool is_standard_output(const char *path)
{
    struct stat named, standard;
    return strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
            named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

/* A link to a file that holds something is followed, so that the content can be kept. */
static char *find_target(const char *path)
{
    struct stat link, found;
    bool follow = lstat(path, &link) == 0 && S_ISLNK(link.st_mode) && stat(path, &found) == 0 &&
                  S_ISREG(found.st_mode) && found.st_size > 0;
    char *target = follow ? realpath(path, NULL) : NULL;
    return target ? target : alloc_string(path);
}

enum status predictions_create(const char *path, const char *staging_dir,
                               struct predictions_file **out, struct error *err)
{
    struct predictions_file *file = ALLOC(struct predictions_file);
    bool standard = is_standard_output(path);
    *file = (struct predictions_file){.path = standard ? "standard output" : path,
                                      .stream = standard ? stdout : NULL,
                                      .target = find_target(path),
                                      .digest = XXH64_createState()};
    XXH64_reset(file->digest, 0);
    if (!standard && (location_is_remote(path) ? open_url(file, staging_dir, err)
                                               : open_path(file, err)) != STATUS_OK) {
        predictions_destroy(file);
        return error_status(err);
    }
    *out = file;
    return STATUS_OK;
}

bool predictions_use_standard_output(const struct predictions_file *file)
{
    return file->stream == stdout;
}

enum status predictions_write(struct predictions_file *file, struct span lines, struct error *err)
{
    XXH64_update(file->digest, lines.data, lines.size);
    if (file->draft)
        return output_file_write(file->draft, lines.data, lines.size, err);
    if (lines.size > 0 && fwrite(lines.data, 1, lines.size, file->stream) != lines.size)
        return error_from_errno(err, errno, "write %s", file->path);
    return STATUS_OK;
}

/* Nothing shows whose the earlier predictions are, so they get a numbered name, as from cp. */
static enum status keep_earlier(const struct predictions_file *file, struct error *err)
{
    uint64_t digest;
    enum status st = output_digest(file->target, &digest, err);
    if (st != STATUS_OK || digest == XXH64_digest(file->digest))
        return st == STATUS_NOT_FOUND ? STATUS_OK : st;
    char *backup = NULL;
    for (unsigned number = 1; !backup || location_exists(backup); number++) {
        free(backup);
        backup = alloc_format("%s.~%u~", file->target, number);
    }
    st = location_rename(file->target, backup, err);
    if (st == STATUS_OK)
        log_info("kept the earlier predictions as %s", backup);
    free(backup);
    return st;
}

static enum status upload(const struct predictions_file *file, struct error *err)
{
    if (keep_earlier(file, err) == STATUS_OK)
        return stage_send(file->stage, (const char *const[]){basename(file->path), NULL}, err);
    error_append(err, "; the local copy is in %s", stage_folder(file->stage));
    return error_status(err);
}

enum status predictions_commit(struct predictions_file *file, struct error *err)
{
    if (file->stage)
        return output_file_commit(file->draft, err) == STATUS_OK ? upload(file, err)
                                                                 : error_status(err);
    if (file->draft)
        return output_file_finish(file->draft, err) == STATUS_OK &&
                       keep_earlier(file, err) == STATUS_OK
                   ? output_file_commit(file->draft, err)
                   : error_status(err);
    return fflush(file->stream) == 0 ? STATUS_OK
                                     : error_from_errno(err, errno, "write %s", file->path);
}

void predictions_destroy(struct predictions_file *file)
{
    if (!file)
        return;
    if (file->stream && file->stream != stdout)
        fclose(file->stream);
    output_file_destroy(file->draft);
    stage_close(file->stage);
    XXH64_freeState(file->digest);
    free(file->target);
    free(file);
}
