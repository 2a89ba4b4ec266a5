#include "trainer/ranks/tasks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/run/launch.h"
#include "common/base/log.h"

#define USE_MPIRUN "Start it with Open MPI's mpirun, or once with --cluster_size"

/* To a program that uses MPI, its launchers are likelier than torchrun to be the innermost. */
static const struct {
    enum launcher_kind kind;
    const char *advice;
} innermost_first[LAUNCHER_KINDS] = {
    {LAUNCHER_OPEN_MPI, "Use the mpirun of the Open MPI whose library the trainer loads"},
    {LAUNCHER_PMI, USE_MPIRUN},
    {LAUNCHER_MVAPICH, USE_MPIRUN},
    {LAUNCHER_TORCHRUN, USE_MPIRUN},
    {LAUNCHER_SRUN, "Start it with 'srun --mpi=pmix', or with mpirun in place of srun"},
};

static bool is_in_force(const char *rank)
{
    return getenv(rank) && !launch_only_inherits(rank, false);
}

bool tasks_use_mpi(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || is_in_force("PMIX_RANK") ||
           (is_in_force("PMI_RANK") && launch_number("PMI_SIZE") != 1);
}

void tasks_hint_at_plug_in(void)
{
    if (getenv("SLURM_PROCID") && getenv("PMI_JOBID") && !getenv("PMIX_RANK"))
        log_info("few builds of Open MPI can use srun's pmi2 plug-in; if MPI does not start, "
                 "use 'srun --mpi=pmix'");
}

enum status tasks_check_alone(struct error *err)
{
    for (size_t i = 0; i < LAUNCHER_KINDS; i++) {
        const struct launcher *at = &launchers[innermost_first[i].kind];
        int64_t count = launch_number(at->size);
        if (count < 1 || !is_in_force(at->rank))
            continue;
        if (count == 1)
            break;
        return error_set(err, STATUS_INVALID,
                         "%s says that %" PRId64
                         " tasks were started, but MPI has not joined them, so "
                         "each would train a model of its own. %s. If separate runs are meant, "
                         "unset that variable",
                         at->size, count, innermost_first[i].advice);
    }
    return STATUS_OK;
}
