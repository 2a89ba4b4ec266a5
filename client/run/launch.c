#include "client/run/launch.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "client/run/process.h"
#include "common/base/address.h"
#include "common/base/alloc.h"
#include "common/base/compare.h"
#include "common/base/minmax.h"

/* Slurm sets SLURM_NTASKS for a batch script too, which is one process; only srun sets these. */
const struct launcher launchers[LAUNCHER_KINDS] = {
    {"RANK",
     "WORLD_SIZE",
     "LOCAL_WORLD_SIZE",
     {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"},
     false},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
     true},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", {"I_MPI_HYDRA_UUID"}, true},
    {"MV2_COMM_WORLD_RANK",
     "MV2_COMM_WORLD_SIZE",
     "MV2_COMM_WORLD_LOCAL_SIZE",
     {"MPIRUN_HOST", "MPIRUN_ID"},
     true},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     "SLURM_STEP_TASKS_PER_NODE",
     {"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
     false},
};

int64_t launch_number(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : -1;
}

/* srun's pmi2 plug-in sets PMI_RANK too. MPICH's mpiexec adds MPI_LOCALNRANKS to that. */
static bool is_from_plug_in(const char *rank)
{
    return (starts_with(rank, "PMI_") && !getenv("MPI_LOCALNRANKS")) ||
           (starts_with(rank, "PMIX_") && starts_with(getenv("PMIX_NAMESPACE"), "slurm."));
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
static bool takes_typed_commands(pid_t task, bool is_interactive)
{
    char *input = process_link(task, "fd/0");
    bool has_terminal = starts_with(input, "/dev/pts/");
    free(input);
    return has_terminal && (is_interactive || getpgid(task) != getpgrp());
}

/* Under `srun --pty` only task 0 has the terminal, and the others' shells end at once.
 * SLURM_PTY_PORT alone does not show it, since the steps started from that shell inherit it. */
bool launch_only_inherits(const char *rank_variable, bool is_interactive)
{
    if (!(starts_with(rank_variable, "SLURM_") || is_from_plug_in(rank_variable)) ||
        launch_number("SLURM_PROCID") != 0)
        return false;
    bool alone = getenv("SLURM_PTY_PORT") != NULL;
    pid_t task = (pid_t)launch_number("SLURM_TASK_PID");
    struct string_list command = {0};
    if (process_arguments(task, &command))
        alone = is_batch_script(&command) || (alone && takes_typed_commands(task, is_interactive));
    string_list_free(&command);
    return alone;
}

static char *name_of(const struct launcher *launcher, const char *host)
{
    char *name = NULL;
    for (size_t i = 0; i < COUNT_OF(launcher->ids) && launcher->ids[i]; i++) {
        const char *value = getenv(launcher->ids[i]);
        if (!value || !*value)
            continue;
        char *longer = alloc_format("%s%s%s=%.500s", name ? name : "", name ? " " : "",
                                    launcher->ids[i], address_is_localhost(value) ? host : value);
        free(name);
        name = longer;
    }
    if (!name && launcher->has_own_parent)
        name = alloc_format("the children of process %d on %s", (int)getppid(), host);
    return name;
}

char *launch_name(uint32_t *size)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    *size = 0;
    for (const struct launcher *each = launchers; each < launchers + COUNT_OF(launchers); each++) {
        int64_t count = is_from_plug_in(each->rank) ? 0 : max_i64(0, launch_number(each->size));
        *size = *size ? *size : (uint32_t)min_i64(count, UINT32_MAX);
        char *name = count > 1 ? name_of(each, host) : NULL;
        if (name)
            return name;
    }
    return NULL;
}
