/* h5_guard.h: libhdf5 can crash or spin on a damaged file, and nothing can be resumed after that.
 * While the guard is up, either ends the process with status 1 and an error that names the file.
 * It takes over signals, so there is one guard, used by the thread that calls libhdf5. */
#pragma once

#include <stddef.h>

void h5_guard_raise(const char *path);
/* Starts the clock again, for a step that handles so many bytes. Only CPU time counts. */
void h5_guard_allow(size_t bytes);
void h5_guard_lower(void);
