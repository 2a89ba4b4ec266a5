#include "common/base/thread.h"

#include "common/base/clock.h"

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms)
{
    const struct timespec until = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

int background_start(struct background *background, void *(*run)(void *), void *argument)
{
    *background =
        (struct background){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return pthread_create(&background->thread, NULL, run, argument);
}

bool background_sleep(struct background *background, int64_t duration_ms)
{
    int64_t until_ms = clock_now_ms() + duration_ms;
    pthread_mutex_lock(&background->lock);
    while (!background->stopping &&
           thread_wait_until(&background->changed, &background->lock, until_ms))
        continue;
    bool goes_on = !background->stopping;
    pthread_mutex_unlock(&background->lock);
    return goes_on;
}

void background_stop(struct background *background)
{
    pthread_mutex_lock(&background->lock);
    background->stopping = true;
    pthread_cond_signal(&background->changed);
    pthread_mutex_unlock(&background->lock);
    pthread_join(background->thread, NULL);
}
