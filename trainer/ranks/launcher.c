#include "trainer/ranks/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/storage/path.h"
#include "trainer/ranks/relay.h"
#include "trainer/ranks/stop.h"
#include "trainer/ranks/tasks.h"

enum {
    EXIT_BY_SIGNAL = 128, /* plus its number: how mpirun reports a rank that was killed */
    ASK_AGAIN_NS = 250 * 1000 * 1000,
};

/* Without --oversubscribe, a hard limit on the slots, as under Slurm, would refuse the ranks. */
static void build_command(uint32_t size, const struct flags *flags, struct string_list *argv)
{
    static const char *const words[] = {
        "mpirun", "--oversubscribe", "--allow-run-as-root", "--bind-to", "none", "--stdin",
        "none",   "--host"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        string_list_add(argv, words[i]);
    string_list_adopt(argv, alloc_format("localhost:%u", size));
    string_list_add(argv, "-n");
    string_list_adopt(argv, alloc_format("%u", size));
    string_list_adopt(argv, path_resolve("/proc/self/exe"));
    /* As --name=value, which mpirun cannot take for words of its own. */
    flags_forward_all(flags, argv);
}

/* In a process group of its own: on a terminal's Ctrl-C, mpirun would kill the ranks a second after
 * warning them, whether or not they had saved. */
static _Noreturn void become_mpirun(char *const *argv, pid_t parent, int output)
{
    signal(SIGUSR1, SIG_IGN); /* while mpirun has no handler for it */
    sigset_t unheard;
    sigemptyset(&unheard);
    sigaddset(&unheard, SIGTTOU);
    sigaddset(&unheard, SIGPIPE); /* from the log's reader leaving, which is no reason to abort */
    sigprocmask(SIG_SETMASK, &unheard, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || dup2(output, STDOUT_FILENO) < 0)
        _exit(EXIT_FAILURE);
    /* One host needs only shared memory, and looking for networks takes time. */
    setenv("OMPI_MCA_pml", "ob1", 0);
    setenv("OMPI_MCA_btl", "self,vader", 0);
    /* The ranks say why they fail. Open MPI 5 has no --quiet. */
    setenv("OMPI_MCA_orte_execute_quiet", "1", 0);
    setenv("PRTE_MCA_prte_execute_quiet", "1", 0);
    execvp(argv[0], argv);
    log_error("--cluster_size needs Open MPI's mpirun (Debian's openmpi-bin): %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Ctrl-Z reaches only this process. mpirun passes both signals on. */
static void suspend(pid_t mpirun)
{
    kill(mpirun, SIGTSTP);
    raise(SIGSTOP);
    kill(mpirun, SIGCONT);
}

/* Returns the signal that asks for an end, or 0. */
static int await_request(pid_t mpirun, const sigset_t *awaited)
{
    const struct timespec patience = {.tv_nsec = ASK_AGAIN_NS};
    int number = sigtimedwait(awaited, NULL, &patience);
    if (number == SIGTSTP)
        suspend(mpirun);
    return number < 0 || number == SIGCHLD || number == SIGTSTP ? 0 : number;
}

/* mpirun passes SIGUSR1 on, and then waits for the ranks. It drops one that comes before it has
 * started them, so the request is repeated. A second request is less patient. */
static int supervise(pid_t mpirun, const sigset_t *awaited, const struct relay *output, bool *asked)
{
    int status = 0;
    for (int64_t asked_ms = 0; waitpid(mpirun, &status, WNOHANG) == 0;) {
        int number = await_request(mpirun, awaited);
        if (number && !*asked) {
            *asked = true;
            asked_ms = clock_now_ms();
            log_info("SIG%s: asking the ranks to save and stop", sigabbrev_np(number));
        } else if (number && clock_now_ms() - asked_ms >= STOP_REPEAT_MS) {
            log_info("SIG%s: ending the ranks", sigabbrev_np(number));
            kill(mpirun, SIGTERM);
        }
        if (*asked || output->failed)
            kill(mpirun, SIGUSR1);
    }
    return status;
}

static int report(int status, bool asked)
{
    if (WIFSIGNALED(status))
        log_error("mpirun was killed: %s", strsignal(WTERMSIG(status)));
    else if (asked && WEXITSTATUS(status) == EXIT_BY_SIGNAL + SIGUSR1)
        log_error("stopped on request, before the ranks had started");
    else if (WEXITSTATUS(status) > EXIT_BY_SIGNAL && WEXITSTATUS(status) < EXIT_BY_SIGNAL + NSIG)
        log_error("a rank died (%s), and the others were ended",
                  strsignal(WEXITSTATUS(status) - EXIT_BY_SIGNAL));
    else if (WEXITSTATUS(status) > EXIT_USAGE)
        log_error("mpirun failed with status %d", WEXITSTATUS(status));
    else
        return WEXITSTATUS(status);
    return EXIT_FAILURE;
}

/* Returns -1 and sets errno on failure. */
static pid_t start_mpirun(uint32_t size, const struct flags *flags, int output)
{
    struct string_list argv = {0};
    build_command(size, flags, &argv);
    pid_t parent = getpid(), mpirun = fork();
    if (mpirun == 0)
        become_mpirun(argv.items, parent, output);
    string_list_free(&argv);
    return mpirun;
}

int launcher_run(uint32_t size, const struct flags *flags)
{
    struct error err;
    if (tasks_check_alone(&err) != STATUS_OK) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    sigset_t awaited = stop_signals();
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTSTP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    int ends[2];
    pid_t mpirun = pipe2(ends, O_CLOEXEC) == 0 ? start_mpirun(size, flags, ends[1]) : -1;
    if (mpirun < 0) {
        log_error("start mpirun: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    close(ends[1]);
    struct relay output;
    relay_start(&output, ends[0]);
    bool asked = false;
    int status = supervise(mpirun, &awaited, &output, &asked);
    /* The reader may be stuck, and there is nothing left to save. */
    sigprocmask(SIG_UNBLOCK, &awaited, NULL);
    return relay_finish(&output) ? report(status, asked) : EXIT_FAILURE;
}
