#include "common/rpc/acceptor.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/base/thread.h"
#include "common/net/dial.h"
#include "common/net/tls/probe.h"

enum {
    RECOUNT_GAP_MS = 50, /* a recount costs a system call for each connection */
    RETRY_GAP_US = 10000,
    LOG_GAP_MS = 10000
};

/* We do not see gRPC close a connection, but its descriptor then stops naming the same socket. */
struct acceptor {
    struct acceptor_settings settings;
    pthread_t thread;
    atomic_bool stopping;
    int most, count;
    ino_t *sockets; /* by descriptor; 0 for none */
    size_t capacity;
    int64_t recount_after_ms, quiet_until_ms;
};

static ino_t socket_behind(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

static void forget_if_closed(struct acceptor *self, size_t fd)
{
    if (self->sockets[fd] && self->sockets[fd] != socket_behind((int)fd)) {
        self->sockets[fd] = 0;
        self->count--;
    }
}

static bool admit(struct acceptor *self, int fd)
{
    size_t known = self->capacity;
    self->sockets = alloc_grow(self->sockets, &self->capacity, (size_t)fd + 1, sizeof(ino_t));
    memset(self->sockets + known, 0, (self->capacity - known) * sizeof(ino_t));
    forget_if_closed(self, (size_t)fd);
    if (self->count >= self->most && clock_now_ms() >= self->recount_after_ms) {
        for (size_t each = 0; each < self->capacity; each++)
            forget_if_closed(self, each);
        self->recount_after_ms = self->count < self->most ? 0 : clock_now_ms() + RECOUNT_GAP_MS;
    }
    if (self->count >= self->most)
        return false;
    self->sockets[fd] = socket_behind(fd);
    self->count++;
    return true;
}

static void refuse(struct acceptor *self, int fd)
{
    dial_write_line(fd, PROBE_SERVER_FULL "%d", self->most);
    close(fd);
    if (clock_now_ms() < self->quiet_until_ms)
        return;
    self->quiet_until_ms = clock_now_ms() + LOG_GAP_MS;
    log_warning("refusing connections: port %d has its limit of %d (see %s)",
                self->settings.listeners.port, self->most,
                self->most == self->settings.connections_max ? "--max_connections" : "ulimit -Hn");
}

static void accept_one(struct acceptor *self, int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && admit(self, fd))
        self->settings.serve(self->settings.context, listener, fd);
    else if (fd >= 0)
        refuse(self, fd);
    else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
        usleep(RETRY_GAP_US); /* the peer waits in the kernel's queue */
}

static void *run(void *argument)
{
    struct acceptor *self = argument;
    const struct listeners *listeners = &self->settings.listeners;
    struct pollfd polls[LISTENERS_MAX];
    for (int i = 0; i < listeners->count; i++)
        polls[i] = (struct pollfd){.fd = listeners->fds[i], .events = POLLIN};
    while (!self->stopping) {
        if (poll(polls, (nfds_t)listeners->count, -1) < 0)
            usleep(RETRY_GAP_US);
        for (int i = 0; i < listeners->count; i++)
            if (polls[i].revents)
                accept_one(self, polls[i].fd);
    }
    return NULL;
}

struct acceptor *acceptor_start(const struct acceptor_settings *settings)
{
    struct rlimit descriptors = {.rlim_cur = INT32_MAX};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    int all = (int)min_u64(descriptors.rlim_cur, INT32_MAX), wanted = settings->connections_max;
    int room = (int)max_i64(all - settings->spare_descriptors, all / 2);

    struct acceptor *acceptor = ALLOC(struct acceptor);
    acceptor->settings = *settings;
    acceptor->most = wanted == 0 || room < wanted ? room : wanted;
    int failure = thread_start(&acceptor->thread, run, acceptor);
    ASSERT(failure == 0);
    return acceptor;
}

void acceptor_stop(struct acceptor *acceptor)
{
    acceptor->stopping = true;
    shutdown(acceptor->settings.listeners.fds[0], SHUT_RD); /* ends the thread's poll() */
    pthread_join(acceptor->thread, NULL);
    listeners_close(&acceptor->settings.listeners);
    free(acceptor->sockets);
    free(acceptor);
}
