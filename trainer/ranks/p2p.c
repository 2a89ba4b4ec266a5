#include "trainer/ranks/p2p.h"

#include <limits.h>

#include "common/base/error.h"
#include "trainer/ranks/mpi_wait.h"

/* Tag 0 is ranks_gather's. */
enum {
    TAG_NOTE = 1,
    TAG_FLOATS = 2,
};

static int mpi_count(size_t count)
{
    ASSERT(count <= INT_MAX);
    return (int)count;
}

void p2p_send_note(uint32_t to, const void *note, size_t size)
{
    MPI_Send(note, mpi_count(size), MPI_BYTE, (int)to, TAG_NOTE, MPI_COMM_WORLD);
}

static uint32_t receive_note(int from, void *note, size_t size, int64_t spin_us)
{
    MPI_Request request;
    MPI_Irecv(note, mpi_count(size), MPI_BYTE, from, TAG_NOTE, MPI_COMM_WORLD, &request);
    mpi_wait_until_done(request, spin_us);
    MPI_Status status;
    MPI_Wait(&request, &status);
    return (uint32_t)status.MPI_SOURCE;
}

void p2p_receive_note(uint32_t from, void *note, size_t size)
{
    receive_note((int)from, note, size, SLEEP_AFTER_A_STEP_US);
}

uint32_t p2p_receive_any_note(void *note, size_t size)
{
    return receive_note(MPI_ANY_SOURCE, note, size, 0);
}

void p2p_send_floats(uint32_t to, const float *values, size_t count)
{
    MPI_Send(values, mpi_count(count), MPI_FLOAT, (int)to, TAG_FLOATS, MPI_COMM_WORLD);
}

void p2p_receive_floats(uint32_t from, float *values, size_t count)
{
    MPI_Recv(values, mpi_count(count), MPI_FLOAT, (int)from, TAG_FLOATS, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
}
