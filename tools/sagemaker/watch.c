#include "tools/sagemaker/watch.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "tools/sagemaker/child.h"
#include "tools/sagemaker/reason.h"
#include "tools/sagemaker/stop_request.h"

enum {
    TICK_MS = 50,
    GRACE_MS = 100000, /* SageMaker kills the container 120 s after asking */
    EXIT_BY_SIGNAL = 128
};

struct watch {
    pid_t launcher;
    int log; /* negative once it has ended */
    bool leads;
    const struct scratch_folder *scratch;
    struct reason reason;
    struct error request; /* STATUS_OK until one comes */
    int64_t insist_ms;
};

/* Returns whether there was anything to pass on. */
static bool relay_log(struct watch *watch, int wait_ms)
{
    struct pollfd ready = {.fd = watch->log, .events = POLLIN};
    if (poll(&ready, 1, wait_ms) <= 0)
        return false;
    uint8_t piece[4096];
    ssize_t size = read(watch->log, piece, sizeof piece);
    if (size <= 0) {
        close(watch->log);
        watch->log = -1;
        return false;
    }
    bool was_known = watch->reason.from_trainer;
    reason_read(&watch->reason, (struct span){piece, (size_t)size});
    struct error err;
    if (!was_known && watch->reason.from_trainer &&
        scratch_folder_write(watch->scratch, WATCH_REASON_FILE, &err, "%s\n", watch->reason.text) !=
            STATUS_OK)
        log_warning("%s", err.message);
    fwrite(piece, 1, (size_t)size, stderr);
    return true;
}

/* Every host is asked at once. The ranks can save only while all of them are alive, and a container
 * ends with us, so the other hosts wait for the lead to end the job. */
static void heed_requests(struct watch *watch)
{
    if (watch->request.status == STATUS_OK && stop_request_wait(0, &watch->request) != STATUS_OK) {
        log_info("asked to stop: waiting for the trainers to save");
        watch->insist_ms = clock_now_ms() + GRACE_MS;
        if (watch->leads)
            kill(watch->launcher, SIGTERM);
    }
    if (watch->insist_ms && clock_now_ms() >= watch->insist_ms) {
        watch->insist_ms = 0;
        kill(watch->launcher, SIGTERM);
    }
}

/* A container's first process inherits every orphan, so this reaps those too. */
static bool has_ended(pid_t launcher, int *status)
{
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;)
        if (ended == launcher)
            return true;
    return false;
}

static enum status explain(const struct watch *watch, int exit_code, struct error *err)
{
    const char *text = watch->reason.text;
    if (watch->request.status != STATUS_OK)
        return error_set(err, STATUS_STOPPED, "%.40s%s%.1900s", watch->request.message,
                         *text ? ": " : "", text);
    if (*text)
        return error_set(err, STATUS_IO, "%s", text);
    return error_set(err, STATUS_IO, "millrace-launch ended with status %d; see the log",
                     exit_code);
}

enum status watch_launcher(char *const *argv, bool leads, const struct scratch_folder *scratch,
                           int *exit_code, struct error *err)
{
    struct watch watch = {.leads = leads, .scratch = scratch};
    if (stop_request_wait(0, err) != STATUS_OK ||
        child_start(argv, false, &watch.launcher, &watch.log, err) != STATUS_OK)
        return error_status(err);
    int status = 0;
    while (!has_ended(watch.launcher, &status)) {
        heed_requests(&watch);
        relay_log(&watch, TICK_MS);
    }
    while (relay_log(&watch, 0))
        continue;
    if (watch.log >= 0)
        close(watch.log);
    if (status == 0)
        return STATUS_OK;
    *exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
    return explain(&watch, *exit_code, err);
}
