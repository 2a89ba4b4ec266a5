/* cpu_limit.h: ends the process with SIGPROF if libhdf5 goes round in circles. */
#pragma once

#include <stddef.h>
#include <sys/time.h>

enum {
    STEP_CPU_SECONDS = 10,
    DECODE_CPU_SECONDS = 120,
};

/* From now on, in place of any earlier limit. */
static inline void cpu_limit_set(time_t seconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}
