#include "trainer/ranks/stop.h"

#include <stdatomic.h>
#include <string.h>

#include "common/base/clock.h"

static atomic_int caught;
static _Atomic int64_t first_caught_ms;
static struct millrace_reader *_Atomic waiting;
static atomic_int handlers_running;

static bool under_nohup;

/* Before the libraries' constructors: UCX, which Open MPI may link, takes SIGHUP for itself. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static void note_nohup(void)
{
    struct sigaction hang_up;
    under_nohup = sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler == SIG_IGN;
}
__attribute__((section(".preinit_array"),
               used)) static void (*const first_of_all)(void) = note_nohup;

static void on_signal(int number)
{
    if (!caught) {
        first_caught_ms = clock_now_ms();
        caught = number;
    } else if (number == SIGINT && clock_now_ms() - first_caught_ms >= STOP_REPEAT_MS) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    handlers_running++;
    struct millrace_reader *reader = waiting;
    if (reader)
        millrace_interrupt(reader);
    handlers_running--;
}

sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    if (under_nohup)
        signal(SIGHUP, SIG_IGN);
    else
        sigaddset(&signals, SIGHUP);
    return signals;
}

void stop_catch_signals(void)
{
    struct sigaction action = {
        .sa_handler = on_signal, .sa_mask = stop_signals(), .sa_flags = SA_RESTART};
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&action.sa_mask, number) == 1)
            sigaction(number, &action, NULL);
}

void stop_interrupts(struct millrace_reader *reader)
{
    waiting = reader;
    /* A handler on another thread may still hold the last reader, which could be closed next. */
    while (handlers_running > 0)
        continue;
}

enum status stop_check(struct error *err)
{
    if (!caught)
        return STATUS_OK;
    if (caught == SIGUSR1)
        return error_set(err, STATUS_STOPPED, "stopped on request");
    return error_set(err, STATUS_STOPPED, "stopped by SIG%s", sigabbrev_np(caught));
}
