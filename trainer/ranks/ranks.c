#include "trainer/ranks/ranks.h"

#include <mpi.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "trainer/ranks/cores.h"
#include "trainer/ranks/mpi_wait.h"
#include "trainer/ranks/tasks.h"
#include "trainer/ranks/watchdog.h"

enum {
    MESSAGE_ITEMS_MAX = 1 << 28, /* MPI counts in an int */
};

struct ranks_mpi {
    MPI_Comm host;
    struct watchdog *watchdog;
};

#ifdef __SANITIZE_ADDRESS__
/* Open MPI leaks by design, from modules that it has unloaded by the time of the check. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return tasks_use_mpi();
}
#endif

static void locate(MPI_Comm comm, uint32_t *rank, uint32_t *size)
{
    int number;
    MPI_Comm_rank(comm, &number);
    *rank = (uint32_t)number;
    MPI_Comm_size(comm, &number);
    *size = (uint32_t)number;
}

static bool on_any_rank(bool mine)
{
    int any = mine;
    MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return any;
}

/* Where each rank has a daemon of its own and some share a host's name, as on Spark's executors,
 * Open MPI 5's ranks disagree about who is local, and would wait in the split for ever. */
static void split_by_host(MPI_Comm *host)
{
    const char *local_size = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (on_any_rank(!local_size || strcmp(local_size, "1") != 0))
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, host);
    else
        MPI_Comm_dup(MPI_COMM_SELF, host);
}

static void find_hosts(struct ranks *ranks)
{
    MPI_Comm *host = &ranks->mpi->host;
    split_by_host(host);
    locate(*host, &ranks->local_rank, &ranks->local_size);
    ranks->hosts = ranks->local_rank == 0;
    MPI_Allreduce(MPI_IN_PLACE, &ranks->hosts, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);

    cpu_set_t mine = cores_allowed(), *all = ALLOC_ARRAY(cpu_set_t, ranks->local_size);
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, *host);
    ranks->cores = cores_share(&mine, all, ranks->local_size);
    free(all);
}

enum status ranks_join(double timeout_s, struct ranks *ranks, struct error *err)
{
    *ranks = (struct ranks){.size = 1, .local_size = 1, .hosts = 1};
    if (!tasks_use_mpi()) {
        ranks->cores = cores_share(NULL, NULL, 0);
        return tasks_check_alone(err);
    }
    /* Open MPI 4's library would not recognise the mpirun of 5, and each rank would run alone. */
    if (getenv("PRTE_LAUNCHED"))
        setenv("OMPI_MCA_schizo", "^orte", 0);
    /* Data workers often share the ranks' cores, and must run while a rank waits. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
    tasks_hint_at_plug_in();
    int threading;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
    ranks->mpi = ALLOC(struct ranks_mpi);
    locate(MPI_COMM_WORLD, &ranks->rank, &ranks->size);
    if (!on_any_rank(cores_binding_was_asked_for()))
        cores_unbind();
    find_hosts(ranks);
    if (ranks->size == 1 && tasks_check_alone(err) != STATUS_OK)
        return error_status(err);
    if (threading < MPI_THREAD_MULTIPLE)
        return error_set(err, STATUS_UNAVAILABLE, "this MPI lacks MPI_THREAD_MULTIPLE");
    return ranks_agree(ranks, watchdog_start(timeout_s, &ranks->mpi->watchdog, err), err);
}

static void find_maxima(int64_t *values, size_t count)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, (int)count, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD,
                   &request);
    mpi_wait_until_done(request, SLEEP_AFTER_A_STEP_US);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void ranks_leave(struct ranks *ranks)
{
    if (!ranks->mpi)
        return;
    find_maxima(&(int64_t){0}, 1);
    watchdog_stop(ranks->mpi->watchdog);
    MPI_Comm_free(&ranks->mpi->host);
    MPI_Finalize();
    free(ranks->mpi);
    ranks->mpi = NULL;
}

static void name_rank(const struct ranks *ranks, struct error *err)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(host, &(int){0});
    error_prefix(err, "rank %u on %s", ranks->rank, host);
}

enum status ranks_agree_on_maxima(const struct ranks *ranks, enum status mine, int64_t *maxima,
                                  size_t count, struct error *err)
{
    enum {
        FIRST_FAILED, /* counted from the end, so that the largest is the first */
        SOME_ARE_WELL,
        OWN_VALUES
    };
    ASSERT(count <= RANKS_MAXIMA_MAX);
    if (ranks->size == 1)
        return mine;
    int64_t values[OWN_VALUES + RANKS_MAXIMA_MAX] = {
        [FIRST_FAILED] = mine == STATUS_OK ? 0 : ranks->size - ranks->rank,
        [SOME_ARE_WELL] = mine == STATUS_OK};
    for (size_t i = 0; i < count; i++)
        values[OWN_VALUES + i] = maxima[i];
    find_maxima(values, OWN_VALUES + count);
    for (size_t i = 0; i < count; i++)
        maxima[i] = values[OWN_VALUES + i];
    if (values[FIRST_FAILED] == 0)
        return mine;

    uint32_t failed = ranks->size - (uint32_t)values[FIRST_FAILED];
    if (ranks->rank == failed && failed != 0 && values[SOME_ARE_WELL] && mine != STATUS_STOPPED)
        name_rank(ranks, err);
    MPI_Bcast(err, sizeof *err, MPI_BYTE, (int)failed, MPI_COMM_WORLD);
    return error_status(err);
}

enum status ranks_agree(const struct ranks *ranks, enum status mine, struct error *err)
{
    return ranks_agree_on_maxima(ranks, mine, NULL, 0, err);
}

enum status ranks_abort(const struct ranks *ranks, const struct error *err)
{
    if (ranks->size > 1) {
        log_error("%s", err->message);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    return error_status(err);
}

static int piece(size_t done, size_t count)
{
    return (int)min_u64(count - done, MESSAGE_ITEMS_MAX);
}

static void broadcast(MPI_Comm comm, struct bytes *bytes)
{
    uint64_t size = bytes->size;
    MPI_Bcast(&size, 1, MPI_UINT64_T, 0, comm);
    if (size > bytes->size)
        bytes_extend(bytes, size - bytes->size);
    bytes->size = size;
    for (size_t done = 0; done < size; done += MESSAGE_ITEMS_MAX)
        MPI_Bcast(bytes->data + done, piece(done, size), MPI_BYTE, 0, comm);
}

void ranks_broadcast(const struct ranks *ranks, struct bytes *bytes)
{
    if (ranks->size > 1)
        broadcast(MPI_COMM_WORLD, bytes);
}

void ranks_broadcast_on_host(const struct ranks *ranks, struct bytes *bytes)
{
    if (ranks->local_size > 1)
        broadcast(ranks->mpi->host, bytes);
}

/* By sends, since MPI_Gatherv cannot place more than 2 GiB. */
void ranks_gather(const struct ranks *ranks, struct span mine, struct bytes *all)
{
    uint64_t size = mine.size;
    if (ranks->rank != 0) {
        MPI_Send(&size, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
        for (size_t done = 0; done < size; done += MESSAGE_ITEMS_MAX)
            MPI_Send(mine.data + done, piece(done, size), MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        return;
    }
    bytes_append(all, mine.data, mine.size);
    for (int from = 1; from < (int)ranks->size; from++) {
        MPI_Recv(&size, 1, MPI_UINT64_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t done = 0; done < size; done += MESSAGE_ITEMS_MAX)
            MPI_Recv(bytes_extend(all, (size_t)piece(done, size)), piece(done, size), MPI_BYTE,
                     from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

void ranks_share(const struct ranks *ranks, const void *mine, size_t size, void *all)
{
    ASSERT(size <= MESSAGE_ITEMS_MAX);
    if (ranks->size > 1)
        MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, MPI_COMM_WORLD);
    else
        memcpy(all, mine, size);
}

void ranks_sum(const struct ranks *ranks, double *values, size_t count)
{
    if (ranks->size > 1)
        MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

void ranks_sum_floats(const struct ranks *ranks, float *values, size_t count)
{
    for (size_t done = 0; ranks->size > 1 && done < count; done += MESSAGE_ITEMS_MAX)
        MPI_Allreduce(MPI_IN_PLACE, values + done, piece(done, count), MPI_FLOAT, MPI_SUM,
                      MPI_COMM_WORLD);
}
