#include "worker/health/self_check.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/base/thread.h"

enum {
    PAUSE_MS = 1000,
    PAUSE_TIMES_WORK = 10, /* so that hashing a large file takes little of a core */
    PAUSE_MAX_MS = 30000,
};

struct self_check {
    struct shard_reader *reader;
    struct heartbeat *heartbeat;
    struct background background;

    /* While the file has a path, these are the thread's. */
    struct manifest_file file;
    uint64_t offset;
    struct error cause;
};

static bool is_gone_for_all(const struct self_check *check)
{
    const struct originals *originals = shard_reader_originals(check->reader);
    struct original original;
    struct error err;
    return originals->ask(originals->context, &check->file, check->offset, SHARD_READER_PROBE_BYTES,
                          &original, &err) == STATUS_CHANGED;
}

static void follow_file(struct self_check *check)
{
    if (is_gone_for_all(check))
        return;
    log_warning("set aside: %s", check->cause.message);
    int64_t began_ms = clock_now_ms();
    do {
        heartbeat_note_trouble(check->heartbeat, check->cause.message);
        int64_t pause_ms = PAUSE_MS + PAUSE_TIMES_WORK * (clock_now_ms() - began_ms);
        if (!background_sleep(&check->background, min_i64(pause_ms, PAUSE_MAX_MS)))
            return;
        began_ms = clock_now_ms();
    } while (shard_reader_probe(check->reader, &check->file, check->offset, &check->cause) !=
                 STATUS_OK &&
             !is_gone_for_all(check));
    log_info("no longer set aside");
    heartbeat_note_trouble(check->heartbeat, "");
}

static void *run(void *argument)
{
    struct self_check *check = argument;
    pthread_mutex_lock(&check->background.lock);
    while (!check->background.stopping) {
        if (!check->file.path) {
            pthread_cond_wait(&check->background.changed, &check->background.lock);
            continue;
        }
        pthread_mutex_unlock(&check->background.lock);
        follow_file(check);
        pthread_mutex_lock(&check->background.lock);
        free(check->file.path);
        check->file.path = NULL;
    }
    pthread_mutex_unlock(&check->background.lock);
    return NULL;
}

struct self_check *self_check_start(struct shard_reader *reader, struct heartbeat *heartbeat)
{
    struct self_check *check = ALLOC(struct self_check);
    check->reader = reader;
    check->heartbeat = heartbeat;
    int failure = background_start(&check->background, run, check);
    ASSERT(failure == 0);
    return check;
}

void self_check_stop(struct self_check *check)
{
    background_stop(&check->background);
    free(check->file.path);
    free(check);
}

/* Damage and limits are the file's, and a probe would not meet them. */
static bool may_be_own(enum status status)
{
    return status == STATUS_NOT_FOUND || status == STATUS_DENIED || status == STATUS_CHANGED ||
           status == STATUS_IO || status == STATUS_UNAVAILABLE;
}

void self_check_note_failure(struct self_check *check, const struct manifest_file *file,
                             uint64_t offset, const struct error *cause)
{
    if (!check || !may_be_own(cause->status))
        return;
    pthread_mutex_lock(&check->background.lock);
    if (!check->file.path) {
        check->file = (struct manifest_file){alloc_string(file->path), file->info};
        check->offset = offset - offset % PROTOCOL_DIGEST_ALIGNMENT;
        check->cause = *cause;
        pthread_cond_signal(&check->background.changed);
    }
    pthread_mutex_unlock(&check->background.lock);
}
