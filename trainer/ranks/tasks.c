#include "trainer/ranks/tasks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/compare.h"
#include "common/base/log.h"
#include "trainer/ranks/process.h"

#define USE_MPIRUN "Start it with Open MPI's mpirun, or once with --cluster_size"

/* A launcher leaves the variables of the one that started it, so the likely innermost is first. */
static const struct launcher {
    const char *rank, *size, *advice;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "Use the mpirun of the Open MPI whose library the trainer loads"},
    {"PMI_RANK", "PMI_SIZE", USE_MPIRUN},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", USE_MPIRUN},
    {"RANK", "WORLD_SIZE", USE_MPIRUN},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
     "Start it with 'srun --mpi=pmix', or with mpirun in place of srun"},
};

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : -1;
}

/* sbatch hands a job the variables of the step that submitted it. */
static bool is_batch_script(const struct string_list *command)
{
    bool found = false;
    for (size_t i = 0; i < command->count; i++)
        found |= strcmp(basename(command->items[i]), "slurm_script") == 0;
    return found;
}

/* A shell gives each typed command a process group of its own, and a script does not. */
static bool takes_typed_commands(pid_t task)
{
    char *input = process_link(task, "fd/0");
    bool has_terminal = starts_with(input, "/dev/pts/");
    free(input);
    return has_terminal && getpgid(task) != getpgrp();
}

/* Under `srun --pty` only task 0 has the terminal, and the others' shells end at once. The Python
 * package's _slurm.py has the same rule. */
static bool only_inherits_from_srun(void)
{
    if (number_in("SLURM_PROCID") != 0)
        return false;
    bool alone = getenv("SLURM_PTY_PORT") != NULL;
    pid_t task = (pid_t)number_in("SLURM_TASK_PID");
    struct string_list command = {0};
    if (process_arguments(task, &command))
        alone = is_batch_script(&command) || (alone && takes_typed_commands(task));
    string_list_free(&command);
    return alone;
}

/* srun's pmi2 plug-in sets PMI_RANK too. MPICH's mpiexec adds MPI_LOCALNRANKS to that. */
static bool is_in_force(const char *rank)
{
    bool from_srun =
        starts_with(rank, "SLURM_") || (starts_with(rank, "PMI_") && !getenv("MPI_LOCALNRANKS")) ||
        (starts_with(rank, "PMIX_") && starts_with(getenv("PMIX_NAMESPACE"), "slurm."));
    return getenv(rank) && !(from_srun && only_inherits_from_srun());
}

bool tasks_use_mpi(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || is_in_force("PMIX_RANK") ||
           (is_in_force("PMI_RANK") && number_in("PMI_SIZE") != 1);
}

void tasks_hint_at_plug_in(void)
{
    if (getenv("SLURM_PROCID") && getenv("PMI_JOBID") && !getenv("PMIX_RANK"))
        log_info("few builds of Open MPI can use srun's pmi2 plug-in; if MPI does not start, "
                 "use 'srun --mpi=pmix'");
}

enum status tasks_check_alone(struct error *err)
{
    for (const struct launcher *at = launchers; at < launchers + COUNT_OF(launchers); at++) {
        long count = number_in(at->size);
        if (count < 1 || !is_in_force(at->rank))
            continue;
        if (count == 1)
            break;
        return error_set(err, STATUS_INVALID,
                         "%s says that %ld tasks were started, but MPI has not joined them, so "
                         "each would train a model of its own. %s. If separate runs are meant, "
                         "unset that variable",
                         at->size, count, at->advice);
    }
    return STATUS_OK;
}
