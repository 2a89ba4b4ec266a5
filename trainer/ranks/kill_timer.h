/* kill_timer.h: ends a launcher that would wait for a host that is gone.
 *
 * When a rank fails, mpirun waits until every host confirms that its ranks have ended. A host that
 * has lost its power or its network never does, and TCP takes a quarter of an hour to give up. */
#pragma once

/* Leaves a process behind that stops Open MPI's launcher or daemon above this one, if that
 * still runs a few seconds later. Call it just before exiting with a failure. */
void kill_timer_arm(void);
