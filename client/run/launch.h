/* launch.h: what this process can tell of the launch that it belongs to. */
#pragma once

#include <stdint.h>

/* A name that the processes of one launch share, from the launcher's variables, or NULL. The caller
 * frees it. *size gets the number of processes, or 0. */
char *launch_name(uint32_t *size);

/* How long ago this process began, a little short, so that it never seems to overlap with the one
 * that was run before it. */
int64_t launch_age_ms(void);
