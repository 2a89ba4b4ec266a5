/* mpi_wait.h: waiting for MPI, which left to itself spins for as long as the other side takes. */
#pragma once

#include <mpi.h>
#include <stdint.h>

enum {
    /* A wait longer than this is for data or a disk, and not for another rank's step. */
    SLEEP_AFTER_A_STEP_US = 20000
};

/* Returns once MPI_Wait would not block. It spins for `spin_us`, then sleeps between looks. */
void mpi_wait_until_done(MPI_Request request, int64_t spin_us);
