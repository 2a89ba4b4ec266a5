#include "common/base/parallel.h"

#include <pthread.h>

#include "common/base/minmax.h"

struct work {
    parallel_call *call;
    void *context;
    pthread_mutex_t lock;
    size_t next, end; /* a failure moves the end to its own index */
    struct error *err;
};

static void *take_part(void *context)
{
    struct work *work = context;
    pthread_mutex_lock(&work->lock);
    while (work->next < work->end) {
        size_t index = work->next++;
        struct error err;
        pthread_mutex_unlock(&work->lock);
        enum status st = work->call(work->context, index, &err);
        pthread_mutex_lock(&work->lock);
        if (st != STATUS_OK && index < work->end) {
            work->end = index;
            *work->err = err;
        }
    }
    pthread_mutex_unlock(&work->lock);
    return NULL;
}

enum status parallel_each(size_t count, size_t threads, parallel_call *call, void *context,
                          struct error *err)
{
    struct work work = {call, context, PTHREAD_MUTEX_INITIALIZER, 0, count, err};
    pthread_t others[PARALLEL_THREADS_MAX];
    size_t started = 0, wanted = min_u64(min_u64(count, threads), PARALLEL_THREADS_MAX);
    while (started + 1 < wanted && pthread_create(&others[started], NULL, take_part, &work) == 0)
        started++;
    take_part(&work);
    for (size_t i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    return work.end == count ? STATUS_OK : error_status(err);
}
