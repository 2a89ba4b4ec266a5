/* retry.h: when to ask a store again. Only STATUS_UNAVAILABLE and STATUS_TIMEOUT pass with time.
 *
 *     struct retry retry = {0};
 *     do
 *         st = attempt(err);
 *     while (retry_again(&retry, &st, err));
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

/* Zero it to begin, and again after progress. */
struct retry {
    int failures;
    int64_t first_failure_ms;
};

/* Waits, longer each time and with jitter, if another attempt is due. Gives up once failures have
 * lasted MILLRACE_STORAGE_RETRY_SECONDS (60), and adds that to the error. After retry_stop it
 * returns at once, and *status becomes STATUS_STOPPED. */
bool retry_again(struct retry *retry, enum status *status, struct error *err);

/* From now on, this thread's failures that have lasted a second are shown to the watcher before
 * they are tried again. */
typedef void retry_watcher(void *context, const struct error *failure);
void retry_watch(retry_watcher *watcher, void *context);

/* For a process that is ending: breaks off every wait and exchange, now and from now on. */
void retry_stop(void);
bool retry_is_stopped(void);
