#include "worker/tensorflow/tasks/preflight.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/storage/remote/remote.h"

enum {
    TIMEOUT_MS = 5000
};

static enum status add_name(void *names, const char *path, struct error *err)
{
    (void)err;
    string_list_add(names, path);
    return STATUS_OK;
}

static enum status read_a_byte(struct file *file, struct error *err)
{
    uint8_t byte;
    return file_read_exactly(file, 0, &byte, file_info(file).size > 0, err);
}

/* Borrows the names. A file that cannot be read has no stamp. A store is the same for all who
 * can reach it, so it is asked about one file. */
static struct manifest look_at(const struct string_list *names, const struct data_roots *roots)
{
    size_t count = min_u64(names->count, PROTOCOL_COMPARED_FILES_MAX);
    struct manifest seen = {.files = ALLOC_ARRAY(struct manifest_file, count)};
    bool has_asked_store = false;
    for (size_t i = 0; i < count; i++) {
        char *path = names->items[i * names->count / count];
        bool is_remote = remote_is_url(path);
        struct file *file = NULL;
        struct error ignored;
        if (is_remote && has_asked_store)
            continue;
        has_asked_store |= is_remote;
        if (file_open_once(path, roots, &file, &ignored) != STATUS_OK ||
            (i == 0 && !is_remote && read_a_byte(file, &ignored) != STATUS_OK))
            seen.files[seen.count++] = (struct manifest_file){.path = path};
        else if (!is_remote)
            seen.files[seen.count++] = (struct manifest_file){path, file_info(file)};
        file_close(file);
    }
    return seen;
}

/* The dispatcher need not have the files at all, so silence is no objection. */
static struct rpc_message ask_for_differences(const struct task_settings *settings,
                                              struct rpc_client *rpc, const struct manifest *seen)
{
    Millrace__FileList request = MILLRACE__FILE_LIST__INIT;
    request.files = protocol_manifest_messages(seen);
    request.n_files = seen->count;
    rpc_client_start(rpc, settings->dispatcher, &protocol_compare_files, &request.base, TIMEOUT_MS,
                     0);
    free(request.files);
    struct rpc_result result;
    while (!rpc_client_wait(rpc, TIMEOUT_MS, &result))
        continue;
    return result.reply;
}

static bool has_moved_on(const struct file *file, const struct manifest *seen, const char *path)
{
    for (size_t i = 0; i < seen->count; i++)
        if (strcmp(seen->files[i].path, path) == 0 && seen->files[i].info.ctime_ns)
            return !file_has_stamp(file, seen->files[i].info);
    return false;
}

/* A file that is still being written is not held against the worker. */
static enum status check_file(const struct data_roots *roots, const struct manifest *seen,
                              const struct manifest_file *original, struct error *err)
{
    struct file *file;
    if (file_open_once(original->path, roots, &file, err) != STATUS_OK)
        return error_status(err);
    enum status st = read_a_byte(file, err);
    if (st == STATUS_OK && !file_has_stamp(file, original->info) &&
        !has_moved_on(file, seen, original->path))
        st = copy_check_once(file, original, err);
    file_close(file);
    return st;
}

enum status preflight_check(const struct task_settings *settings, struct rpc_client *rpc,
                            const struct dataset *dataset, struct error *err)
{
    const struct data_roots *roots = shard_reader_roots(settings->reader);
    struct string_list names = {0};
    enum status st = dataset_each_file(dataset, add_name, &names, err);
    struct manifest seen = look_at(&names, roots);
    struct rpc_message reply =
        seen.count > 0 ? ask_for_differences(settings, rpc, &seen) : (struct rpc_message){0};
    const Millrace__FileList *different = (const void *)reply.body;
    for (size_t i = 0; different && i < different->n_files && st == STATUS_OK; i++) {
        struct manifest_file original;
        st = protocol_file(different->files[i], &original, err);
        if (st == STATUS_OK && (st = check_file(roots, &seen, &original, err)) != STATUS_OK)
            self_check_note_failure(settings->self_check, &original, 0, err);
    }
    rpc_message_free(&reply);
    free(seen.files);
    string_list_free(&names);
    return st;
}
