#include "trainer/ranks/kill_timer.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "client/run/process.h"

enum {
    GRACE_MS = 5000, /* an orderly end takes two seconds */
    SIGNALS = 3,     /* mpirun takes a repeated signal as an order to leave at once */
    SIGNAL_GAP_MS = 300,
};

/* The child of a threaded process, so it makes only system calls. */
static _Noreturn void stand_by(int launcher)
{
    setsid();
    dup2(launcher, STDIN_FILENO);
    close_range(STDIN_FILENO + 1, ~0U, 0);
    struct pollfd ended = {.fd = STDIN_FILENO, .events = POLLIN};
    for (int i = 0; i < SIGNALS && poll(&ended, 1, i ? SIGNAL_GAP_MS : GRACE_MS) == 0; i++)
        pidfd_send_signal(ended.fd, SIGTERM, NULL, 0);
    _exit(EXIT_SUCCESS);
}

void kill_timer_arm(void)
{
    pid_t mpirun = process_find_mpirun();
    int launcher = mpirun ? pidfd_open(mpirun, 0) : -1;
    if (launcher >= 0 && _Fork() == 0)
        stand_by(launcher);
}
