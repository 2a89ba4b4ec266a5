/* process.h: what /proc shows of the processes that started this one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/string_list.h"

/* Where /proc/PID/`name` leads, or else that path itself. The caller frees it. */
char *process_link(pid_t pid, const char *name);

/* Adds its command line. False if there is no such process to be seen. */
bool process_arguments(pid_t pid, struct string_list *words);

/* The nearest ancestor that is Open MPI's mpirun, or its daemon on this host. 0 if there is none.
 */
pid_t process_find_mpirun(void);
