#include "trainer/ranks/cores.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "client/run/process.h"
#include "common/base/cpu.h"
#include "common/base/error.h"
#include "common/base/minmax.h"

/* Open MPI 4 turns mpirun's flags into variables. */
static bool variables_ask_for_binding(void)
{
    static const char *const requests[] = {
        "OMPI_MCA_hwloc_base_binding_policy",    "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_hwloc_base_cpu_set",           "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_rmaps_base_cpus_per_rank",     "OMPI_MCA_orte_rankfile",
        "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_hwloc_default_cpu_list",
        "PRTE_MCA_rmaps_default_mapping_policy"};
    bool asked = false;
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        asked |= getenv(requests[i]) != NULL;
    return asked;
}

/* Open MPI 5 tells the ranks nothing of its flags. */
static bool flags_ask_for_binding(pid_t mpirun)
{
    static const char requests[] =
        "@(?(-)-@(bind-to|map-by|cpu-set|cpu-list|cpus-per-|rankfile)*|"
        "@(hwloc|rmaps)_+([a-z])_@(binding_policy|mapping_policy|cpu_list))";
    struct string_list words = {0};
    process_arguments(mpirun, &words);
    bool asked = false;
    for (size_t i = 0; i < words.count; i++)
        asked |= fnmatch(requests, words.items[i], FNM_EXTMATCH) == 0;
    string_list_free(&words);
    return asked;
}

bool cores_binding_was_asked_for(void)
{
    return variables_ask_for_binding() || flags_ask_for_binding(process_find_mpirun());
}

void cores_unbind(void)
{
    pid_t mpirun = process_find_mpirun();
    bool was_bound = getenv("OMPI_MCA_orte_bound_at_launch") || getenv("PRTE_LAUNCHED");
    cpu_set_t launcher;
    if (mpirun && was_bound && sched_getaffinity(mpirun, sizeof launcher, &launcher) == 0)
        sched_setaffinity(0, sizeof launcher, &launcher);
}

cpu_set_t cores_allowed(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        CPU_ZERO(&allowed);
    return allowed;
}

size_t cores_share(const cpu_set_t *mine, const cpu_set_t *all, size_t count)
{
    size_t sharers = 0;
    for (size_t i = 0; i < count; i++) {
        cpu_set_t both;
        CPU_AND(&both, mine, &all[i]);
        sharers += CPU_COUNT(&both) > 0;
    }
    return max_u64((size_t)cpu_count() / max_u64(sharers, 1), 1);
}
