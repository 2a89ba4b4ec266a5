#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"

/* Room for a path of the longest kind, and a cause after it. */
enum {
    DRAFT_BYTES = 4 * ERROR_MESSAGE_BYTES
};

/* An overlong message loses its middle: the context leads and the cause comes last. */
static void store(struct error *err, const char *draft)
{
    size_t length = strlen(draft);
    if (length < sizeof err->message) {
        memcpy(err->message, draft, length + 1);
        return;
    }
    size_t half = (sizeof err->message - sizeof "...") / 2;
    memcpy(err->message, draft, half);
    memcpy(err->message + half, "...", sizeof "...");
    memcpy(err->message + half + strlen("..."), draft + length - half, half + 1);
}

PRINTF_LIKE(3, 0)
static void store_with_cause(struct error *err, const char *cause, const char *format, va_list args)
{
    char draft[DRAFT_BYTES];
    vsnprintf(draft, sizeof draft - ERROR_MESSAGE_BYTES - 2, format, args);
    size_t length = strlen(draft);
    snprintf(draft + length, sizeof draft - length, ": %s", cause);
    store(err, draft);
}

static enum status status_of_errno(int number)
{
    switch (number) {
    case ENOENT:
    case ENOTDIR:
        return STATUS_NOT_FOUND;
    case EACCES:
    case EPERM:
        return STATUS_DENIED;
    case ELOOP: /* unlike a disk's faults, these do not pass */
    case ENAMETOOLONG:
        return STATUS_BAD_DATA;
    case EMFILE: /* a daemon that is full for now; another may have room */
    case ENFILE:
        return STATUS_UNAVAILABLE;
    default:
        return STATUS_IO;
    }
}

void error_format(struct error *err, enum status status, const char *format, ...)
{
    char draft[DRAFT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(draft, sizeof draft, format, args);
    va_end(args);
    err->status = status;
    store(err, draft);
}

void error_format_errno(struct error *err, int number, const char *format, ...)
{
    char scratch[128];
    va_list args;
    va_start(args, format);
    store_with_cause(err, strerror_r(number, scratch, sizeof scratch), format, args);
    va_end(args);
    err->status = status_of_errno(number);
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    store_with_cause(err, err->message, format, args);
    va_end(args);
}

void error_append(struct error *err, const char *format, ...)
{
    char draft[DRAFT_BYTES];
    size_t length = strlen(err->message);
    memcpy(draft, err->message, length);
    va_list args;
    va_start(args, format);
    vsnprintf(draft + length, sizeof draft - length, format, args);
    va_end(args);
    store(err, draft);
}

static _Thread_local struct error_trap *innermost;

void error_trap_set(struct error_trap *trap)
{
    trap->outer = innermost;
    innermost = trap;
}

void error_trap_clear(struct error_trap *trap)
{
    innermost = trap->outer;
}

void error_fatal(const char *format, ...)
{
    struct error untrapped;
    struct error_trap *trap = innermost;
    struct error *err = trap ? &trap->error : &untrapped;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = STATUS_LIMIT;
    if (trap) {
        error_trap_clear(trap);
        longjmp(trap->jump, 1);
    }
    log_error("%s", err->message);
    abort();
}

void error_abort(const char *condition, const char *file, int line)
{
    error_fatal("internal error at %s:%d: expected %s", file, line, condition);
}

enum status error_join(struct error *err, enum status so_far, const struct error *later)
{
    if (so_far == STATUS_OK)
        *err = *later;
    else
        error_append(err, ". Also, %s", later->message);
    return error_status(err);
}
