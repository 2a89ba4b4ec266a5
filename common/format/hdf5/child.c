#include "common/format/hdf5/child.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/base/sibling.h"
#include "common/storage/path.h"

#define PROGRAM "millrace-hdf5"

enum {
    IDLE_MAX = 4,
    CAUSE_BYTES_MAX = 1024,
};

struct child {
    pid_t pid;
    int fd;
};

/* One question. A virtual dataset may have thousands of sources, so only one is kept open. */
struct conversation {
    int fd;
    struct file *file;
    struct string_list sources; /* numbered from 1 */
    struct file *source;
    uint64_t source_number;
};

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static struct child idle[IDLE_MAX];
static size_t idle_count;

/* In a group of its own, so that Ctrl-C is the parent's to handle. Returns an errno. */
static int spawn(char *path, int fd, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawn(pid, path, &actions, &attributes, (char *[]){path, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Beside us in a build folder or a wheel. Installed, it is kept off PATH. */
static char *find_program(void)
{
    char *path = sibling_program(PROGRAM);
    if (path[0] == '/')
        return path;
    free(path);
    return sibling_program("../lib/millrace/" PROGRAM);
}

static enum status start(struct child *child, struct error *err)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0)
        return error_set(err, STATUS_IO, "start " PROGRAM ": %s", strerror(errno));
    char *path = find_program();
    int failure = path[0] == '/' ? spawn(path, fds[1], &child->pid) : ENOENT;
    free(path);
    close(fds[1]);
    child->fd = fds[0];
    if (failure == 0)
        return STATUS_OK;
    close(fds[0]);
    return error_set(err, STATUS_IO,
                     "start " PROGRAM
                     ", which reads HDF5 files: %s; install the package of that name",
                     strerror(failure));
}

/* Returns its wait status. */
static int stop(struct child child)
{
    int status = 0;
    close(child.fd);
    kill(child.pid, SIGKILL);
    while (waitpid(child.pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

static bool take_idle(struct child *child)
{
    pthread_mutex_lock(&idle_lock);
    bool found = idle_count > 0;
    if (found)
        *child = idle[--idle_count];
    pthread_mutex_unlock(&idle_lock);
    return found;
}

static void put_idle(struct child child)
{
    pthread_mutex_lock(&idle_lock);
    bool has_room = idle_count < IDLE_MAX;
    if (has_room)
        idle[idle_count++] = child;
    pthread_mutex_unlock(&idle_lock);
    if (!has_room)
        stop(child);
}

static enum status open_source(struct conversation *talk, const char *path, uint64_t number,
                               struct error *err)
{
    file_close(talk->source);
    talk->source = NULL;
    enum status st = file_open(path, file_roots(talk->file), &talk->source, err);
    talk->source_number = st == STATUS_OK ? number : 0;
    return st;
}

/* STATUS_STOPPED, with no message, stands for a child that has gone or talks nonsense. */
static enum status meet_need(struct conversation *talk, struct bytes *body, struct error *err)
{
    struct hdf5_need need;
    if (body->size != sizeof need)
        return STATUS_STOPPED;
    memcpy(&need, body->data, sizeof need);
    if (need.file > talk->sources.count)
        return STATUS_STOPPED;
    if (need.file > 0 && need.file != talk->source_number &&
        open_source(talk, talk->sources.items[need.file - 1], need.file, err) != STATUS_OK)
        return error_status(err);
    struct file *file = need.file > 0 ? talk->source : talk->file;
    if (need.size > min_u64(file_info(file).size, HDF5_MESSAGE_BYTES_MAX) ||
        need.offset > file_info(file).size)
        return STATUS_STOPPED;
    size_t got;
    body->size = 0;
    enum status st =
        file_read_at(file, need.offset, bytes_extend(body, need.size), need.size, &got, err);
    if (st != STATUS_OK)
        return st;
    return hdf5_channel_send(talk->fd, HDF5_BYTES, body->data, got) ? STATUS_OK : STATUS_STOPPED;
}

static char *source_path(const struct file *file, struct span name)
{
    if (name.data[0] == '/')
        return alloc_format("%.*s", (int)name.size, name.data);
    char *folder = path_parent(file_path(file));
    char *path = path_join(folder, (const char *)name.data, name.size);
    free(folder);
    return path;
}

/* libhdf5 looks in several places. Any other trouble it would take for a missing source. */
static enum status meet_open(struct conversation *talk, struct span name, struct error *err)
{
    if (name.size == 0)
        return STATUS_STOPPED;
    struct error why;
    char *path = source_path(talk->file, name);
    enum status st = open_source(talk, path, talk->sources.count + 1, &why);
    bool sent;
    if (st == STATUS_OK) {
        string_list_adopt(&talk->sources, path);
        const struct hdf5_opened opened = {talk->source_number, file_info(talk->source).size};
        sent = hdf5_channel_send(talk->fd, HDF5_OPENED, &opened, sizeof opened);
    } else {
        free(path);
        if (st != STATUS_NOT_FOUND && st != STATUS_DENIED && st != STATUS_INVALID) {
            *err = why;
            return error_wrap(err, "%s", file_path(talk->file));
        }
        sent = hdf5_channel_send(talk->fd, HDF5_FAILURE, why.message, strlen(why.message));
    }
    return sent ? STATUS_OK : STATUS_STOPPED;
}

static enum status converse(struct conversation *talk, const struct hdf5_question *question,
                            struct bytes *body, struct error *err)
{
    if (!hdf5_channel_send(talk->fd, HDF5_QUESTION, question, sizeof *question))
        return STATUS_STOPPED;
    for (enum hdf5_message kind; hdf5_channel_receive(talk->fd, &kind, body);) {
        if (kind == HDF5_ANSWER)
            return STATUS_OK;
        if (kind == HDF5_FAILURE)
            return error_set(err, STATUS_BAD_DATA, "%s: %.*s", file_path(talk->file),
                             (int)min_u64(body->size, CAUSE_BYTES_MAX), (char *)body->data);
        enum status st = kind == HDF5_NEED   ? meet_need(talk, body, err)
                         : kind == HDF5_OPEN ? meet_open(talk, bytes_span(body), err)
                                             : STATUS_STOPPED;
        if (st != STATUS_OK)
            return st;
    }
    return STATUS_STOPPED;
}

static enum status explain_end(int status, const struct file *file, struct error *err)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal == SIGPROF)
        return error_set(err, STATUS_BAD_DATA,
                         "%s: the HDF5 file is damaged: libhdf5 makes no headway in it",
                         file_path(file));
    if (signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGFPE ||
        signal == SIGILL)
        return error_set(err, STATUS_BAD_DATA,
                         "%s: the HDF5 file is damaged: libhdf5 crashes on it (%s)",
                         file_path(file), strsignal(signal));
    return error_set(err, STATUS_IO, "%s: " PROGRAM " ended with %s %d; the log may say why",
                     file_path(file), signal ? "signal" : "status",
                     signal ? signal : WEXITSTATUS(status));
}

/* A child that has failed is not used again: its memory may be in any state. */
static enum status ask(struct child child, struct file *file, const struct hdf5_question *question,
                       struct bytes *answer, struct string_list *sources, struct error *err)
{
    err->status = STATUS_OK;
    struct conversation talk = {.fd = child.fd, .file = file};
    enum status st = converse(&talk, question, answer, err);
    for (size_t i = 0; sources && i < talk.sources.count; i++)
        string_list_add(sources, talk.sources.items[i]);
    string_list_free(&talk.sources);
    file_close(talk.source);
    if (st == STATUS_OK) {
        put_idle(child);
        return STATUS_OK;
    }
    int status = stop(child);
    return err->status == STATUS_OK ? explain_end(status, file, err) : st;
}

enum status hdf5_child_ask(struct file *file, struct hdf5_question question, struct bytes *answer,
                           struct string_list *sources, struct error *err)
{
    question.version = HDF5_CHANNEL_VERSION;
    question.file_size = file_info(file).size;
    /* A used child may have been killed, or harmed by another file, so a fresh one has the last
     * word. */
    struct child child;
    if (take_idle(&child) && ask(child, file, &question, answer, sources, err) == STATUS_OK)
        return STATUS_OK;
    if (start(&child, err) != STATUS_OK)
        return error_wrap(err, "%s", file_path(file));
    return ask(child, file, &question, answer, sources, err);
}
