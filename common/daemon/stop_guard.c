#include "common/daemon/stop_guard.h"

#include <pthread.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"

enum {
    PATIENCE_MS = 1300 /* what a dispatcher's farewell leaves of the 2 s that a shutdown may take */
};

struct stop_guard {
    int exit_code;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool ended;
};

static void *stand_by(void *argument)
{
    struct stop_guard *guard = argument;
    int64_t until_ms = clock_now_ms() + PATIENCE_MS;
    const struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    pthread_mutex_lock(&guard->lock);
    while (!guard->ended &&
           pthread_cond_clockwait(&guard->changed, &guard->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    if (!guard->ended) {
        log_warning("exiting with work that has not ended; is a disk hanging?");
        _exit(guard->exit_code);
    }
    pthread_mutex_unlock(&guard->lock);
    return NULL;
}

struct stop_guard *stop_guard_begin(int exit_code)
{
    struct stop_guard *guard = ALLOC(struct stop_guard);
    guard->exit_code = exit_code;
    pthread_mutex_init(&guard->lock, NULL);
    pthread_cond_init(&guard->changed, NULL);
    int failure = pthread_create(&guard->thread, NULL, stand_by, guard);
    ASSERT(failure == 0);
    return guard;
}

void stop_guard_end(struct stop_guard *guard)
{
    pthread_mutex_lock(&guard->lock);
    guard->ended = true;
    pthread_cond_signal(&guard->changed);
    pthread_mutex_unlock(&guard->lock);
    pthread_join(guard->thread, NULL);
    pthread_cond_destroy(&guard->changed);
    pthread_mutex_destroy(&guard->lock);
    free(guard);
}
