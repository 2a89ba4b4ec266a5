/* error.h: a status to branch on, and a message that gains context on its way up.
 * Only the top of a call chain logs it: "job 7: open a.gz: permission denied". */
#pragma once

#include <setjmp.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, arguments_at)                                                       \
    __attribute__((format(printf, format_at, arguments_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* For invariants only, in every build: bad input earns an error instead. */
#define ASSERT(condition)                                                                          \
    (__builtin_expect(!!(condition), 1) ? (void)0 : error_abort(#condition, __FILE__, __LINE__))

enum status {
    STATUS_OK,
    STATUS_INVALID, /* a wrong flag, setting or request */
    STATUS_NOT_FOUND,
    STATUS_DENIED,
    STATUS_BAD_DATA, /* a file's content is damaged, or not what was asked for */
    STATUS_CHANGED,  /* a file is no longer what it was when the job began */
    STATUS_LIMIT,    /* a stated limit was passed */
    STATUS_IO,
    STATUS_UNAVAILABLE, /* a peer cannot be reached; asking again may work */
    STATUS_TIMEOUT,
    STATUS_UNSUPPORTED, /* sound, but more than we can do */
    STATUS_STOPPED,     /* by a signal, or because the tier was shut down */
    STATUS_UNTRUSTED,   /* a token or a certificate was refused; asking again will not help */
};

enum {
    ERROR_MESSAGE_BYTES = 2048
};

struct error {
    enum status status;
    char message[ERROR_MESSAGE_BYTES];
};

/* Fills *err and yields `status`. A macro, so that static analysis sees which status it is. */
#define error_set(err, status, ...) (error_format((err), (status), __VA_ARGS__), (status))

/* Sets "<context>: <what errno says>" and yields the nearest status, never STATUS_OK. */
#define error_from_errno(err, number, ...)                                                         \
    (error_format_errno((err), (number), __VA_ARGS__), error_status(err))

/* Puts "<context>: " in front of the message and yields the error's status. */
#define error_wrap(err, ...) (error_prefix((err), __VA_ARGS__), error_status(err))

void error_format(struct error *err, enum status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_format_errno(struct error *err, int number, const char *format, ...) PRINTF_LIKE(3, 4);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* For work that goes on after a failure: adds `later` to *err, which holds an error unless `so_far`
 * is STATUS_OK. Yields the first failure's status. */
MUST_USE enum status error_join(struct error *err, enum status so_far, const struct error *later);

/* For code that is a guest in another program's process. While a thread has a trap set, a fatal
 * error clears it, fills `error` and jumps to `jump`. What the code in between held stays held. */
struct error_trap {
    jmp_buf jump;
    struct error error;
    struct error_trap *outer;
};

void error_trap_set(struct error_trap *trap);
void error_trap_clear(struct error_trap *trap);

/* Springs this thread's trap, or else logs the message and aborts. */
_Noreturn void error_fatal(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void error_abort(const char *condition, const char *file, int line);

static inline enum status error_status(const struct error *err)
{
    ASSERT(err->status != STATUS_OK);
    return err->status;
}
