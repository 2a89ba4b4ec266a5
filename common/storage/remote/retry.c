#include "common/storage/remote/retry.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/minmax.h"
#include "common/base/unique.h"

enum {
    PATIENCE_SECONDS = 60,
    PATIENCE_SECONDS_MAX = 7 * 24 * 3600,
    FIRST_WAIT_MS = 50,
    DOUBLINGS_MAX = 7,
    WATCHED_AFTER_MS = 1000,
    NAP_MS = 50, /* between looks at `stopped` */
};

static atomic_bool stopped;
static _Thread_local struct {
    retry_watcher *call;
    void *context;
} watch;

static int64_t patience_ms(void)
{
    const char *text = getenv("MILLRACE_STORAGE_RETRY_SECONDS");
    char *end = NULL;
    double seconds = text ? strtod(text, &end) : 0;
    bool valid = text && end != text && !*end && seconds >= 0 && seconds <= PATIENCE_SECONDS_MAX;
    return (int64_t)((valid ? seconds : PATIENCE_SECONDS) * 1000);
}

static void wait_until(int64_t due_ms)
{
    for (int64_t now_ms; !stopped && (now_ms = clock_now_ms()) < due_ms;)
        poll(NULL, 0, (int)min_i64(due_ms - now_ms, NAP_MS));
}

bool retry_again(struct retry *retry, enum status *status, struct error *err)
{
    if (*status != STATUS_UNAVAILABLE && *status != STATUS_TIMEOUT)
        return false;
    int64_t now_ms = clock_now_ms();
    if (retry->failures++ == 0)
        retry->first_failure_ms = now_ms;
    int64_t end_ms = retry->first_failure_ms + patience_ms();
    if (now_ms >= end_ms) {
        if (retry->failures > 1)
            error_append(err, "; gave up after %d attempts in %.0f s", retry->failures,
                         (double)(now_ms - retry->first_failure_ms) / 1000);
        return false;
    }
    if (watch.call && now_ms - retry->first_failure_ms >= WATCHED_AFTER_MS)
        watch.call(watch.context, err);
    /* The jitter keeps a thousand workers that were refused together from returning together. */
    uint64_t half_ms = (uint64_t)FIRST_WAIT_MS / 2 << min_i64(retry->failures - 1, DOUBLINGS_MAX);
    wait_until(min_i64(end_ms, now_ms + (int64_t)(half_ms + unique_id() % half_ms)));
    if (!stopped)
        return true;
    *status = err->status = STATUS_STOPPED;
    error_append(err, "; stopping");
    return false;
}

void retry_watch(retry_watcher *watcher, void *context)
{
    watch.call = watcher;
    watch.context = context;
}

void retry_stop(void)
{
    stopped = true;
}

bool retry_is_stopped(void)
{
    return stopped;
}
