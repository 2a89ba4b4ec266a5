/* cores.h: how the ranks on one host divide its cores. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

/* Unless told otherwise, Open MPI binds each of two ranks to a single core, and each of more to a
 * socket. With Open MPI 5 only the ranks on mpirun's own host can see that it was told. */
bool cores_binding_was_asked_for(void);
/* Gives this thread, and those that it starts, the cores of mpirun or its daemon again. */
void cores_unbind(void);

cpu_set_t cores_allowed(void);

/* The cores that this process may use, divided by how many of `all` overlap `mine`. At least 1. */
size_t cores_share(const cpu_set_t *mine, const cpu_set_t *all, size_t count);
