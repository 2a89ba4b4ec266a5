#include "trainer/ranks/mpi_wait.h"

#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/minmax.h"

/* A nap is a share of the wait so far, so it adds little to a short wait or a long one. */
enum {
    NAPS_PER_WAIT = 8,
    NAP_US_MIN = 20,
    NAP_US_MAX = 200,
};

void mpi_wait_until_done(MPI_Request request, int64_t spin_us)
{
    int64_t began_ns = clock_now_ns();
    for (int done = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;) {
        int64_t waited_us = (clock_now_ns() - began_ns) / 1000;
        if (waited_us >= spin_us)
            usleep((useconds_t)min_i64(max_i64(waited_us / NAPS_PER_WAIT, NAP_US_MIN), NAP_US_MAX));
    }
}
