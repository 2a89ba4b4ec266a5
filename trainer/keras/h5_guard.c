#include "trainer/keras/h5_guard.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"

enum {
    STEP_SECONDS = 5,
    BYTES_A_SECOND_MIN = 1 << 20,
    STALL_SIGNAL = SIGXCPU,
    STACK_BYTES = 1 << 18, /* the handler's own, since the crash may be an endless recursion */
};

static const int signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, STALL_SIGNAL};

static struct {
    char *path;
    timer_t timer;
    bool has_timer;
    stack_t stack, earlier_stack;
    struct sigaction earlier[COUNT_OF(signals)];
} guard;

/* Logging allocates nothing, so it works on a ruined heap. */
static void give_up(int number)
{
    log_error("%s: the HDF5 file is damaged: libhdf5 %s it", guard.path,
              number == STALL_SIGNAL ? "makes no headway in" : "crashes on");
    _exit(EXIT_FAILURE);
}

void h5_guard_raise(const char *path)
{
    ASSERT(!guard.path);
    guard.path = alloc_string(path);
    tzset(); /* or the first line logged would allocate for it */
    guard.stack = (stack_t){.ss_sp = alloc_bytes(STACK_BYTES), .ss_size = STACK_BYTES};
    sigaltstack(&guard.stack, &guard.earlier_stack);
    const struct sigaction action = {.sa_handler = give_up, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &action, &guard.earlier[i]);
    struct sigevent stall = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = STALL_SIGNAL};
    guard.has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &stall, &guard.timer) == 0;
    h5_guard_allow(0);
}

void h5_guard_allow(size_t bytes)
{
    struct itimerspec limit = {.it_value.tv_sec =
                                   STEP_SECONDS + (time_t)(bytes / BYTES_A_SECOND_MIN)};
    if (guard.has_timer)
        timer_settime(guard.timer, 0, &limit, NULL);
}

void h5_guard_lower(void)
{
    if (guard.has_timer)
        timer_delete(guard.timer);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &guard.earlier[i], NULL);
    sigaltstack(&guard.earlier_stack, NULL);
    free(guard.stack.ss_sp);
    free(guard.path);
    guard.path = NULL;
}
