#include "trainer/report/tensorboard.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/storage/path.h"

enum {
    LINE_BYTES = 1024,
    STOP_PATIENCE_S = 2,
};

struct tensorboard {
    pid_t pid;    /* also its process group. Reaped only on stopping, so it is never another's */
    FILE *output; /* a socket, since shutting one down wakes its reader */
    pthread_t reader;
    atomic_bool stopping;
};

/* Runs between fork and exec, where nothing may allocate or lock. Returns only on failure. */
static void become(char *const *argv, pid_t parent, int output)
{
    if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        return;
    int nothing = open("/dev/null", O_RDONLY);
    if (dup2(nothing, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        return;
    /* MPI's sockets are inheritable, and a rank's death must close them. */
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(argv[0], argv);
}

static void reap(pid_t pid)
{
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* Returns 0 or an errno. posix_spawn would do, if it could tie the child's life to ours. */
static int spawn(char *const *argv, int output, pid_t *pid)
{
    int verdict[2], failure = 0;
    if (pipe2(verdict, O_CLOEXEC) != 0)
        return errno;
    pid_t parent = getpid();
    *pid = _Fork();
    if (*pid == 0) {
        become(argv, parent, output);
        failure = errno;
        _exit(write(verdict[1], &failure, sizeof failure) < 0 ? 126 : 127);
    }
    if (*pid < 0)
        failure = errno;
    close(verdict[1]);
    if (*pid > 0 && TEMP_FAILURE_RETRY(read(verdict[0], &failure, sizeof failure)) > 0)
        reap(*pid);
    close(verdict[0]);
    return failure;
}

/* It announces itself with "TensorBoard 2.19.0 at http://localhost:6006/ (Press...". */
static void *read_output(void *context)
{
    struct tensorboard *tensorboard = context;
    char line[LINE_BYTES], last[LINE_BYTES] = "it gave no reason";
    while (fgets(line, sizeof line, tensorboard->output)) {
        line[strcspn(line, "\n")] = '\0';
        char url[256];
        if (sscanf(line, "TensorBoard %*s at %255s", url) == 1)
            log_info("TensorBoard is at %s", url);
        else if (line[0])
            memcpy(last, line, sizeof last);
    }
    if (!tensorboard->stopping)
        log_warning("TensorBoard has ended, and training goes on: %s", last);
    return NULL;
}

static void start_reader(struct tensorboard *tensorboard, int socket)
{
    tensorboard->output = fdopen(socket, "r");
    ASSERT(tensorboard->output);
    /* A signal on that thread would cut its read short. */
    ASSERT(thread_start(&tensorboard->reader, read_output, tensorboard) == 0);
}

static enum status launch(struct tensorboard *tensorboard, char *folder, struct error *err)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return error_from_errno(err, errno, "run tensorboard");
    char *argv[] = {"tensorboard", "--logdir", folder, NULL};
    int failure = spawn(argv, sockets[1], &tensorboard->pid);
    close(sockets[1]);
    if (failure) {
        close(sockets[0]);
        return error_from_errno(err, failure, "run tensorboard");
    }
    start_reader(tensorboard, sockets[0]);
    return STATUS_OK;
}

struct tensorboard *tensorboard_start(const char *folder)
{
    struct tensorboard *tensorboard = ALLOC(struct tensorboard);
    struct error err;
    char *absolute = NULL; /* or a name that starts with - or ~ would mean something else */
    enum status st = path_absolute(folder, &absolute, &err);
    if (st == STATUS_OK)
        st = launch(tensorboard, absolute, &err);
    free(absolute);
    if (st == STATUS_OK)
        return tensorboard;
    log_warning("%s. Install it with `pip install tensorboard`, and put it on the PATH. Training "
                "goes on, and writes its curves to %s",
                err.message, folder);
    free(tensorboard);
    return NULL;
}

void tensorboard_stop(struct tensorboard *tensorboard)
{
    if (!tensorboard)
        return;
    tensorboard->stopping = true;
    kill(-tensorboard->pid, SIGTERM);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_PATIENCE_S;
    bool ended = pthread_timedjoin_np(tensorboard->reader, NULL, &deadline) == 0;
    kill(-tensorboard->pid, SIGKILL);
    if (!ended) {
        shutdown(fileno(tensorboard->output), SHUT_RDWR);
        pthread_join(tensorboard->reader, NULL);
    }
    reap(tensorboard->pid);
    fclose(tensorboard->output);
    free(tensorboard);
}
