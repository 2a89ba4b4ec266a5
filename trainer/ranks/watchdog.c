#include "trainer/ranks/watchdog.h"

#include <mpi.h>
#include <stdbool.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "trainer/ranks/kill_timer.h"

enum {
    TICK_MS = 200,
    TAG_BEAT = 1,
    TAG_FAREWELL = 2,
};

struct watchdog {
    MPI_Comm ring;
    int before, after;
    char host_before[MPI_MAX_PROCESSOR_NAME];
    double timeout_s;
    struct background background;
};

/* Takes what has arrived, and returns the last tag, or 0. */
static int listen_to_ring(const struct watchdog *watchdog)
{
    int tag = 0;
    /* A probe finds only what an earlier call has taken off the network. */
    for (int misses = 0; misses < 2;) {
        int arrived;
        MPI_Status status;
        MPI_Iprobe(watchdog->before, MPI_ANY_TAG, watchdog->ring, &arrived, &status);
        misses += !arrived;
        if (arrived) {
            tag = status.MPI_TAG;
            MPI_Recv(NULL, 0, MPI_BYTE, watchdog->before, tag, watchdog->ring, MPI_STATUS_IGNORE);
        }
    }
    return tag;
}

/* A beat is sent only once the one before has left, so that none pile up behind a dead link. */
static void beat(MPI_Request *sending)
{
    int sent;
    MPI_Test(sending, &sent, MPI_STATUS_IGNORE);
    if (sent)
        MPI_Start(sending);
}

static void give_up(const struct watchdog *watchdog)
{
    log_error("rank %d on %s has been silent for %g s (--rank_timeout); ending the job",
              watchdog->before, watchdog->host_before, watchdog->timeout_s);
    kill_timer_arm();
    _exit(EXIT_FAILURE);
}

/* Silence is counted in ticks, not by the clock, so a job that is suspended whole can go on. */
static void *watch(void *argument)
{
    struct watchdog *watchdog = argument;
    MPI_Request sending;
    MPI_Send_init(NULL, 0, MPI_BYTE, watchdog->after, TAG_BEAT, watchdog->ring, &sending);
    bool parted = false;
    for (int64_t silent_ms = 0; background_sleep(&watchdog->background, TICK_MS);) {
        beat(&sending);
        int tag = listen_to_ring(watchdog);
        parted |= tag == TAG_FAREWELL;
        silent_ms = tag || parted ? 0 : silent_ms + TICK_MS;
        if (watchdog->timeout_s > 0 && (double)silent_ms > watchdog->timeout_s * 1000)
            give_up(watchdog);
    }
    /* MPI wants every message received before it ends. */
    MPI_Request_free(&sending);
    MPI_Send(NULL, 0, MPI_BYTE, watchdog->after, TAG_FAREWELL, watchdog->ring);
    while (!parted)
        parted = listen_to_ring(watchdog) == TAG_FAREWELL;
    return NULL;
}

enum status watchdog_start(double timeout_s, struct watchdog **out, struct error *err)
{
    struct watchdog *watchdog = ALLOC(struct watchdog);
    int rank, size;
    MPI_Comm_dup(MPI_COMM_WORLD, &watchdog->ring);
    MPI_Comm_rank(watchdog->ring, &rank);
    MPI_Comm_size(watchdog->ring, &size);
    watchdog->before = (rank + size - 1) % size;
    watchdog->after = (rank + 1) % size;
    watchdog->timeout_s = timeout_s;
    MPI_Get_processor_name(watchdog->host_before, &(int){0});
    MPI_Sendrecv_replace(watchdog->host_before, sizeof watchdog->host_before, MPI_CHAR,
                         watchdog->after, 0, watchdog->before, 0, watchdog->ring,
                         MPI_STATUS_IGNORE);

    int failure = background_start(&watchdog->background, watch, watchdog);
    if (failure) {
        free(watchdog);
        return error_from_errno(err, failure, "start a thread");
    }
    *out = watchdog;
    return STATUS_OK;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    background_stop(&watchdog->background);
    MPI_Comm_free(&watchdog->ring);
    free(watchdog);
}
