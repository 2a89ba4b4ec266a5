/* stop.h: turns the signals that ask for an end into an error at the next step, so that the trainer
 * saves and unwinds. SIGUSR1 is the one that mpirun passes on without killing the ranks after it.
 */
#pragma once

#include <signal.h>

#include "client/millrace.h"
#include "common/base/error.h"

enum {
    /* timeout(1) and shells signal both a process and its group, which is still one request. */
    STOP_REPEAT_MS = 1000
};

/* SIGINT, SIGTERM, SIGUSR1, and SIGHUP unless nohup has it ignored. */
sigset_t stop_signals(void);

/* A repeated SIGINT kills the process, which may be stuck on a disk or a pipe. */
void stop_catch_signals(void);

/* A signal also interrupts this reader's wait. Pass NULL when the wait is over. */
void stop_interrupts(struct millrace_reader *reader);

/* STATUS_STOPPED once a signal has come. */
MUST_USE enum status stop_check(struct error *err);
