#include "trainer/checkpoint/saver.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/checkpoint/store.h"

struct saver {
    const char *folder;
    size_t keep;
    const json_t *recipe;
    struct saver_listener listener;
    size_t started;
    double held_s;
    bool failure_reported;

    pthread_t thread;
    bool joinable;
    atomic_bool writing; /* while true, the rest is the thread's */
    struct checkpoint checkpoint;
    struct error failure;
};

struct saver *saver_create(const char *folder, size_t keep, const json_t *recipe,
                           struct saver_listener listener)
{
    struct saver *saver = ALLOC(struct saver);
    saver->folder = folder;
    saver->keep = keep;
    saver->recipe = recipe;
    saver->listener = listener;
    return saver;
}

static void join(struct saver *saver)
{
    if (saver->joinable)
        pthread_join(saver->thread, NULL);
    saver->joinable = false;
}

void saver_destroy(struct saver *saver)
{
    if (!saver)
        return;
    if (saver_settle(saver) && saver->started > 0)
        log_info("%zu checkpoint%s held training up for %.1f ms in all", saver->started,
                 saver->started == 1 ? "" : "s", saver->held_s * 1000);
    checkpoint_free(&saver->checkpoint);
    free(saver);
}

static void *write_checkpoint(void *argument)
{
    struct saver *saver = argument;
    struct checkpoint *checkpoint = &saver->checkpoint;
    struct error err;
    enum status st = checkpoint_seal(checkpoint, &err);
    if (st == STATUS_OK)
        st = store_save(saver->folder, checkpoint, saver->keep, &err);
    if (st == STATUS_OK && !run_state_is_mid_epoch(&checkpoint->state))
        st = history_save(&checkpoint->state.history, saver->folder, &err);
    if (st != STATUS_OK) {
        error_prefix(&err, "save a checkpoint");
        saver->failure = err;
    }
    if (saver->listener.saved)
        saver->listener.saved(saver->listener.context);
    checkpoint_free(checkpoint);
    saver->writing = false;
    return NULL;
}

enum status saver_start(struct saver *saver, struct backend *backend, const struct run_state *state,
                        struct error *err)
{
    double began_s = clock_now_seconds();
    if (saver_wait(saver, err) != STATUS_OK)
        return error_status(err);
    checkpoint_free(&saver->checkpoint);
    if (checkpoint_capture(backend, state, saver->recipe, &saver->checkpoint, err) != STATUS_OK)
        return error_status(err);
    saver->writing = true;
    saver->joinable = pthread_create(&saver->thread, NULL, write_checkpoint, saver) == 0;
    if (!saver->joinable)
        write_checkpoint(saver);
    saver->started++;
    saver->held_s += clock_now_seconds() - began_s;
    return STATUS_OK;
}

enum status saver_wait(struct saver *saver, struct error *err)
{
    join(saver);
    return saver_check(saver, err);
}

enum status saver_check(struct saver *saver, struct error *err)
{
    if (saver->writing || saver->failure.status == STATUS_OK)
        return STATUS_OK;
    *err = saver->failure;
    saver->failure_reported = true;
    return error_status(err);
}

bool saver_settle(struct saver *saver)
{
    bool reported = saver->failure_reported;
    struct error err;
    if (saver_wait(saver, &err) == STATUS_OK)
        return true;
    if (!reported)
        log_warning("%s", err.message);
    return false;
}
