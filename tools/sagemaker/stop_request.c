#include "tools/sagemaker/stop_request.h"

#include <signal.h>
#include <string.h>

static sigset_t requests;

void stop_request_hold(void)
{
    sigemptyset(&requests);
    sigaddset(&requests, SIGTERM);
    sigaddset(&requests, SIGINT);
    sigaddset(&requests, SIGHUP);
    sigset_t held = requests;
    sigaddset(&held, SIGPIPE); /* the job outlives the log's reader */
    sigprocmask(SIG_BLOCK, &held, NULL);
    signal(SIGCHLD, SIG_DFL);
}

enum status stop_request_wait(int wait_ms, struct error *err)
{
    const struct timespec patience = {wait_ms / 1000, (wait_ms % 1000) * 1000000L};
    int number = sigtimedwait(&requests, NULL, &patience);
    return number < 0 ? STATUS_OK
                      : error_set(err, STATUS_STOPPED, "stopped by SIG%s", sigabbrev_np(number));
}
