/* report.h: our errors, as millrace.h gives them to its callers. */
#pragma once

#include "client/millrace.h"
#include "common/base/error.h"

/* `error` may be NULL. */
enum millrace_status report(const struct error *err, struct millrace_error *error);

/* Returns what `call` gives. The library must not end its host's process, so if memory runs out or
 * an ASSERT fails in that call, this returns `recovery`, in which `fatal` points to the error. */
#define RETURN_TRAPPED(type, call, recovery)                                                       \
    do {                                                                                           \
        struct error_trap trap;                                                                    \
        if (setjmp(trap.jump)) {                                                                   \
            const struct error *fatal = &trap.error;                                               \
            return (recovery);                                                                     \
        }                                                                                          \
        error_trap_set(&trap);                                                                     \
        type result_ = (call);                                                                     \
        error_trap_clear(&trap);                                                                   \
        return result_;                                                                            \
    } while (0)
