#include "client/run/launch.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/alloc.h"
#include "common/base/minmax.h"

enum {
    IDS_MAX = 4,
    START_FIELD = 22,   /* of /proc/PID/stat */
    AGE_MARGIN_MS = 20, /* the kernel counts in hundredths of a second */
};

/* The innermost first. A launcher with none of its ids set is passed over, unless it starts just
 * one launch's processes from each parent. */
static const struct launcher {
    const char *size, *ids[IDS_MAX];
    bool has_own_parent;
} launchers[] = {
    {"WORLD_SIZE", {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"}, false},
    {"OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}, true},
    {"MPI_LOCALNRANKS", {"I_MPI_HYDRA_UUID"}, true},
    {"MV2_COMM_WORLD_SIZE", {"MPIRUN_HOST", "MPIRUN_ID"}, true},
    {"SLURM_STEP_NUM_TASKS",
     {"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
     false},
};

static char *name_of(const struct launcher *launcher, const char *host)
{
    char *name = NULL;
    for (size_t i = 0; i < IDS_MAX && launcher->ids[i]; i++) {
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

static uint32_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (uint32_t)min_u64(strtoul(text, NULL, 10), UINT32_MAX) : 0;
}

char *launch_name(uint32_t *size)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    *size = 0;
    for (const struct launcher *each = launchers; each < launchers + COUNT_OF(launchers); each++) {
        uint32_t count = number_in(each->size);
        if (count > 0 && strcmp(each->size, "MPI_LOCALNRANKS") == 0)
            count = number_in("PMI_SIZE"); /* which Slurm's plug-in sets too */
        *size = *size ? *size : count;
        char *name = count > 1 ? name_of(each, host) : NULL;
        if (name)
            return name;
    }
    return NULL;
}

int64_t launch_age_ms(void)
{
    char text[1024] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    /* The second field is the program's name in brackets, and may hold anything. */
    const char *field = strrchr(text, ')');
    for (int i = 2; field && i < START_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t started_ms = strtoll(field, NULL, 10) * 1000 / sysconf(_SC_CLK_TCK);
    return max_i64(0, now.tv_sec * 1000 + now.tv_nsec / 1000000 - started_ms - AGE_MARGIN_MS);
}
