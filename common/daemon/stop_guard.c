#include "common/daemon/stop_guard.h"

#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/thread.h"

enum {
    PATIENCE_MS = 1300 /* what a dispatcher's farewell leaves of the 2 s that a shutdown may take */
};

struct stop_guard {
    int exit_code;
    struct background background;
};

static void *stand_by(void *argument)
{
    struct stop_guard *guard = argument;
    if (background_sleep(&guard->background, PATIENCE_MS)) {
        log_warning("exiting with work that has not ended; is a disk hanging?");
        _exit(guard->exit_code);
    }
    return NULL;
}

struct stop_guard *stop_guard_begin(int exit_code)
{
    struct stop_guard *guard = ALLOC(struct stop_guard);
    guard->exit_code = exit_code;
    int failure = background_start(&guard->background, stand_by, guard);
    ASSERT(failure == 0);
    return guard;
}

void stop_guard_end(struct stop_guard *guard)
{
    background_stop(&guard->background);
    free(guard);
}
