/* launch.h: what the launchers' variables tell of the launch that this process belongs to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A launcher leaves the variables of the one that started it, so the likely innermost is first. */
enum launcher_kind {
    LAUNCHER_TORCHRUN,
    LAUNCHER_OPEN_MPI,
    LAUNCHER_PMI, /* MPICH's and Intel's mpiexec, or srun's pmi2 plug-in */
    LAUNCHER_MVAPICH,
    LAUNCHER_SRUN,
    LAUNCHER_KINDS,
};

/* The names of its variables. */
extern const struct launcher {
    const char *rank, *size, *local_size;
    const char *ids[4];  /* that tell one launch from another */
    bool has_own_parent; /* it starts just one launch's processes from each parent */
} launchers[LAUNCHER_KINDS];

/* Or -1 if the variable is not set. */
int64_t launch_number(const char *variable);

/* Whether srun set this variable for a batch script or a shell, which runs this program alone.
 * `is_interactive` says that the program itself takes typed commands. */
bool launch_only_inherits(const char *rank_variable, bool is_interactive);

/* A name that the processes of one launch share, or NULL. The caller frees it. *size gets the
 * number of processes, or 0. */
char *launch_name(uint32_t *size);
