/* thread.h: threads that leave the program's signals to the program. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* Blocks every signal in this thread, and so in those that it starts. Returns the earlier mask. */
static inline sigset_t thread_block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

/* Returns what pthread_create does. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t before = thread_block_signals();
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}
