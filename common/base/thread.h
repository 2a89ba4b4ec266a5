/* thread.h: starting threads, and waiting with deadlines on clock_now_ms's clock. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Blocks every signal in this thread, and so in those that it starts. Returns the earlier mask. */
static inline sigset_t thread_block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

/* Leaves the program's signals to the program. Returns what pthread_create does. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t before = thread_block_signals();
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

/* As pthread_cond_wait. False once the deadline has passed. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms);

/* A thread that works now and then until it is told to stop. Its owner may guard more with the
 * lock, and signal `changed` for that. */
struct background {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
};

/* Returns what pthread_create does. */
int background_start(struct background *background, void *(*run)(void *), void *argument);
/* For the thread itself, without the lock. False if it is to stop. */
bool background_sleep(struct background *background, int64_t duration_ms);
/* Waits for the thread to end. */
void background_stop(struct background *background);
