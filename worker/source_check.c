#include "worker/source_check.h"

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/storage/path.h"

enum {
    /* There may be thousands of sources, so they are not looked at for every read. */
    DISK_INTERVAL_MS = 1000,
    STORE_INTERVAL_MS = 10000,
};

void source_check_init(struct source_check *check)
{
    *check = (struct source_check){0};
    pthread_mutex_init(&check->lock, NULL);
}

void source_check_free(struct source_check *check)
{
    string_list_free(&check->paths);
    pthread_mutex_destroy(&check->lock);
}

void source_check_note_paths(struct source_check *check, const struct string_list *paths)
{
    pthread_mutex_lock(&check->lock);
    if (check->paths.count == 0) {
        for (size_t i = 0; i < paths->count; i++)
            string_list_add(&check->paths, paths->items[i]);
        path_list_sort(&check->paths);
    }
    pthread_mutex_unlock(&check->lock);
}

/* A source that has gone is one more change. Opening the dataset says whether it matters. */
static enum status take_stamp(struct source_check *check, const struct file *file,
                              struct error *err)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < check->paths.count; i++) {
        struct file *source = NULL;
        enum status st = file_open_once(check->paths.items[i], file_roots(file), &source, err);
        if (st != STATUS_OK && st != STATUS_NOT_FOUND)
            return st;
        stamp = random_derive(stamp, source ? file_stamp_hash(file_info(source)) : 0) | 1;
        file_close(source);
    }
    if (stamp != check->stamp)
        check->old_until_ms = check->checked_ms;
    check->stamp = stamp;
    check->checked_ms = clock_now_ms();
    return STATUS_OK;
}

enum status source_check_run(struct source_check *check, const struct file *file,
                             int64_t reader_started_ms, uint64_t *stamp, struct error *err)
{
    int64_t interval_ms = file_is_remote(file) ? STORE_INTERVAL_MS : DISK_INTERVAL_MS;
    enum status st = STATUS_OK;
    pthread_mutex_lock(&check->lock);
    if (check->paths.count > 0 && (reader_started_ms >= check->checked_ms ||
                                   clock_now_ms() - check->checked_ms >= interval_ms))
        st = take_stamp(check, file, err);
    if (st == STATUS_OK && check->old_until_ms > 0 && reader_started_ms < check->old_until_ms)
        st = error_set(err, STATUS_CHANGED,
                       "%s: a source of its virtual datasets has changed since the job began",
                       file_path(file));
    *stamp = check->stamp;
    pthread_mutex_unlock(&check->lock);
    return st;
}
