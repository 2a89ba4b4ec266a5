#include "trainer/model_dir/mirror.h"

#include <stdatomic.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/base/thread.h"

enum {
    IDLE_S = 30, /* between updates when no checkpoint comes: the curves still grow */
    WARNING_GAP_MS = 10 * 60 * 1000,
};

struct mirror {
    struct replica *replica;
    struct background background;
    bool woken;
    atomic_bool lost;

    /* The thread's own. */
    int64_t pause_s; /* 0 unless the last update failed */
    int64_t warned_ms;
};

static void note_failure(struct mirror *mirror, const struct error *err)
{
    if (mirror->pause_s == 0 || clock_now_ms() - mirror->warned_ms >= WARNING_GAP_MS) {
        log_warning("%s; training goes on, and its checkpoints wait in %s", err->message,
                    replica_folder(mirror->replica));
        mirror->warned_ms = clock_now_ms();
    }
    mirror->pause_s = min_i64(max_i64(2 * mirror->pause_s, 1), IDLE_S);
}

static void update(struct mirror *mirror)
{
    struct error err;
    if (replica_update(mirror->replica, &err) == STATUS_OK) {
        if (mirror->pause_s > 0)
            log_info("the uploads have caught up");
        mirror->pause_s = 0;
    } else if (replica_is_lost(mirror->replica)) {
        mirror->lost = true;
    } else {
        note_failure(mirror, &err);
    }
}

/* False once it is time to stop. A new checkpoint does not cut short the pause after a failure. */
static bool await_turn(struct mirror *mirror)
{
    int64_t until_ms = clock_now_ms() + 1000 * (mirror->pause_s > 0 ? mirror->pause_s : IDLE_S);
    pthread_mutex_lock(&mirror->background.lock);
    while (!mirror->background.stopping && (!mirror->woken || mirror->pause_s > 0) &&
           thread_wait_until(&mirror->background.changed, &mirror->background.lock, until_ms))
        continue;
    mirror->woken = false;
    bool go_on = !mirror->background.stopping;
    pthread_mutex_unlock(&mirror->background.lock);
    return go_on;
}

static void *keep_up(void *argument)
{
    struct mirror *mirror = argument;
    while (!mirror->lost && await_turn(mirror))
        update(mirror);
    return NULL;
}

enum status mirror_start(struct replica *replica, struct mirror **out, struct error *err)
{
    struct mirror *mirror = ALLOC(struct mirror);
    mirror->replica = replica;
    int failure = background_start(&mirror->background, keep_up, mirror);
    if (failure) {
        free(mirror);
        return error_from_errno(err, failure, "start the thread that uploads");
    }
    *out = mirror;
    return STATUS_OK;
}

void mirror_stop(struct mirror *mirror)
{
    if (!mirror)
        return;
    background_stop(&mirror->background);
    free(mirror);
}

void mirror_wake(void *context)
{
    struct mirror *mirror = context;
    pthread_mutex_lock(&mirror->background.lock);
    mirror->woken = true;
    pthread_cond_signal(&mirror->background.changed);
    pthread_mutex_unlock(&mirror->background.lock);
}

enum status mirror_check(const struct mirror *mirror, struct error *err)
{
    return mirror->lost ? error_set(err, STATUS_CHANGED, "training has stopped") : STATUS_OK;
}
