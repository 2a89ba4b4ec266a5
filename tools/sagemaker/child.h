/* child.h: other programs, run from an argument list and never through a shell. */
#pragma once

#include <sys/types.h>

#include "common/base/bytes.h"
#include "common/base/error.h"

/* Its stderr, and its stdout too if `both`, go to the pipe *output, which the caller closes. With a
 * NULL `output` it shares ours. It gets SIGTERM when we end, however we do. */
MUST_USE enum status child_start(char *const *argv, bool both, pid_t *pid, int *output,
                                 struct error *err);

/* Runs it to the end, and adds what it printed and a NUL to `said`. If it fails, that is also the
 * error's message. */
MUST_USE enum status child_run(char *const *argv, struct bytes *said, struct error *err);
