/* stop_guard.h: ends a daemon that cannot finish stopping. A thread that is stuck on a disk can
 * never be joined, and systemd would kill the daemon for that and then restart it. */
#pragma once

struct stop_guard;

/* Unless the guard is ended soon, the process exits with this status. */
struct stop_guard *stop_guard_begin(int exit_code);
void stop_guard_end(struct stop_guard *guard);
