#include "tools/sagemaker/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/log.h"

static _Noreturn void become(char *const *argv, bool both, int output)
{
    sigset_t none;
    sigemptyset(&none);
    setsid(); /* a signal to our whole group must reach it only through us */
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (output >= 0)
        dup2(output, STDERR_FILENO);
    if (output >= 0 && both)
        dup2(output, STDOUT_FILENO);
    execvp(argv[0], argv);
    log_error("run %s: %s", argv[0], strerror(errno));
    _exit(1);
}

enum status child_start(char *const *argv, bool both, pid_t *pid, int *output, struct error *err)
{
    int ends[2] = {-1, -1};
    if (output && pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(err, errno, "start %s", argv[0]);
    *pid = fork();
    if (*pid == 0)
        become(argv, both, ends[1]);
    enum status st = *pid < 0 ? error_from_errno(err, errno, "start %s", argv[0]) : STATUS_OK;
    if (output) {
        close(ends[1]);
        *output = ends[0];
        if (st != STATUS_OK)
            close(ends[0]);
    }
    return st;
}

enum status child_run(char *const *argv, struct bytes *said, struct error *err)
{
    pid_t pid;
    int output, status = 0;
    if (child_start(argv, true, &pid, &output, err) != STATUS_OK)
        return error_status(err);
    char piece[4096];
    for (ssize_t size; (size = read(output, piece, sizeof piece)) > 0;)
        bytes_append(said, piece, (size_t)size);
    bytes_append(said, "", 1);
    close(output);
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return STATUS_OK;
    const char *text = (const char *)said->data;
    if (!*text)
        return error_set(err, STATUS_IO, "%s failed without a word", argv[0]);
    return error_set(err, STATUS_INVALID, "%.*s", (int)strcspn(text, "\r\n"), text);
}
