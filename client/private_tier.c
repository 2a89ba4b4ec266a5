#include "client/private_tier.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/run/launch.h"
#include "common/base/address.h"
#include "common/base/alloc.h"
#include "common/base/environment.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/base/sibling.h"
#include "common/daemon/daemon_flags.h"
#include "common/format/stored_column.h"
#include "common/net/token_proof.h"
#include "common/storage/data_argument.h"
#include "common/storage/path.h"

enum {
    DISPATCHER,
    WORKER,
    DAEMONS
};

enum {
    ROOTS_MAX = 1024,     /* they go on a command line */
    LOCAL_RANKS_MAX = 16, /* more than that surely share a tier */
};

struct daemon {
    pid_t pid;    /* 0 if it was not started */
    int lifeline; /* its standard input; it stops when this closes */
    char address[ADDRESS_TEXT_BYTES];
};

struct private_tier {
    pid_t owner;
    const char *program_folder; /* borrowed while starting */
    struct daemon daemons[DAEMONS];
    char token[TOKEN_PROOF_BYTES];
    int token_file; /* in memory, so that nothing is left behind; the daemons inherit it */
};

/* In a process group of its own, so that Ctrl-C reaches only the caller, who stops it in order. */
static int spawn(char *const *argv, int input, int output, int kept, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t terminal;
    sigemptyset(&terminal);
    sigaddset(&terminal, SIGTTOU); /* or a warning on the terminal could suspend it */
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, kept, kept); /* clears close-on-exec */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &terminal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(pid, argv[0], &actions, &attributes, argv, environment_get());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Reads the daemon's one line, "listening on HOST:PORT". */
static bool read_address(int output, char address[ADDRESS_TEXT_BYTES])
{
    static const char lead[] = "listening on ";
    char line[sizeof lead + ADDRESS_TEXT_BYTES - 1] = "";
    for (size_t size = 0; size < sizeof line - 1 && !strchr(line, '\n');) {
        ssize_t got = TEMP_FAILURE_RETRY(read(output, line + size, sizeof line - 1 - size));
        if (got <= 0)
            return false;
        size += (size_t)got;
    }
    line[strcspn(line, "\n")] = '\0';
    snprintf(address, ADDRESS_TEXT_BYTES, "%s", line + strlen(lead));
    return strncmp(line, lead, strlen(lead)) == 0;
}

static enum status launch(struct daemon *daemon, char *const *argv, int kept, struct error *err)
{
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        return error_from_errno(err, errno, "start %s", argv[0]);
    int failure = pipe2(output, O_CLOEXEC) == 0 ? 0 : errno;
    if (!failure) {
        failure = spawn(argv, input[0], output[1], kept, &daemon->pid);
        close(output[1]);
        if (!failure && !read_address(output[0], daemon->address))
            daemon->address[0] = '\0';
        close(output[0]);
    }
    close(input[0]);
    if (failure) {
        daemon->pid = 0;
        close(input[1]);
        return error_from_errno(err, failure, "start %s", argv[0]);
    }
    daemon->lifeline = input[1];
    return daemon->address[0] ? STATUS_OK : error_set(err, STATUS_IO, "%s did not start", argv[0]);
}

/* Each of the host's ranks may start a tier, and each needs at least as much memory as its tier. */
static int memory_shares(void)
{
    int64_t ranks = 1;
    for (size_t i = 0; i < LAUNCHER_KINDS; i++)
        ranks = max_i64(ranks, launch_number(launchers[i].local_size));
    return 2 * (int)min_i64(ranks, LOCAL_RANKS_MAX);
}

static enum status start_daemon(struct private_tier *tier, int which, const char *name,
                                const char *own_flag, const struct string_list *roots,
                                struct error *err)
{
    static const char *const flags[] = {"--bind=127.0.0.1", "--port=0", "--stop_with_stdin",
                                        "--log_level=error"};
    struct string_list argv = {0};
    string_list_adopt(&argv, tier->program_folder
                                 ? alloc_format("%s/%s", tier->program_folder, name)
                                 : sibling_program(name));
    string_list_add(&argv, own_flag);
    if (which == WORKER)
        string_list_adopt(&argv, worker_settings_share_flag(memory_shares()));
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        string_list_add(&argv, flags[i]);
    if (log_is_json())
        string_list_add(&argv, "--log_format=json");
    for (size_t i = 0; i < roots->count; i++)
        string_list_adopt(&argv, alloc_format("--data_root=%s", roots->items[i]));
    string_list_adopt(&argv, alloc_format("--token_file=/proc/self/fd/%d", tier->token_file));
    enum status st = launch(&tier->daemons[which], argv.items, tier->token_file, err);
    string_list_free(&argv);
    return st;
}

static enum status make_token(struct private_tier *tier, struct error *err)
{
    token_proof_challenge(tier->token);
    tier->token_file = memfd_create("millrace-token", MFD_CLOEXEC);
    if (tier->token_file < 0 || write(tier->token_file, tier->token, strlen(tier->token)) < 0)
        return error_from_errno(err, errno, "make a token for the private tier");
    return STATUS_OK;
}

/* The sources of a view lie beside its file, or below. */
static void add_folders_of_views(struct string_list *roots)
{
    for (size_t i = 0, count = roots->count; i < count; i++) {
        struct file *file = NULL;
        struct error ignored; /* the job meets it again */
        const struct table_format *table;
        if (roots->items[i][0] == '/' &&
            file_open_once(roots->items[i], NULL, &file, &ignored) == STATUS_OK &&
            (table = format_guess(file).format->table) && table->list_sources)
            string_list_adopt(roots, path_parent(roots->items[i]));
        file_close(file);
    }
}

enum status private_tier_start(const char *const *data, size_t count, struct private_tier **out,
                               struct error *err)
{
    return private_tier_start_from(NULL, data, count, out, err);
}

enum status private_tier_start_from(const char *program_folder, const char *const *data,
                                    size_t count, struct private_tier **out, struct error *err)
{
    struct private_tier *tier = ALLOC(struct private_tier);
    tier->owner = getpid();
    tier->program_folder = program_folder;
    struct string_list roots = {0};
    enum status st = make_token(tier, err);
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        st = data_argument_roots(data[i], &roots, err);
    add_folders_of_views(&roots);
    data_argument_fold_roots(&roots, ROOTS_MAX);
    if (st == STATUS_OK)
        st =
            start_daemon(tier, DISPATCHER, "millrace-dispatcher", "--shutdown_port=0", &roots, err);
    if (st == STATUS_OK) {
        char *join = alloc_format("--dispatcher=%s", private_tier_service(tier));
        st = start_daemon(tier, WORKER, "millrace-worker", join, &roots, err);
        free(join);
    }
    string_list_free(&roots);
    if (st == STATUS_OK)
        *out = tier;
    else
        private_tier_stop(tier);
    return st;
}

void private_tier_stop(struct private_tier *tier)
{
    if (!tier)
        return;
    bool is_ours = tier->owner == getpid();
    /* A fork of the caller may hold the pipe too, so closing it is not enough. */
    for (int i = DAEMONS; i-- > 0;) {
        if (tier->daemons[i].pid > 0) {
            close(tier->daemons[i].lifeline);
            if (is_ours)
                kill(tier->daemons[i].pid, SIGTERM);
        }
    }
    for (int i = DAEMONS; i-- > 0;)
        if (is_ours && tier->daemons[i].pid > 0)
            TEMP_FAILURE_RETRY(waitpid(tier->daemons[i].pid, NULL, 0));
    if (tier->token_file >= 0)
        close(tier->token_file);
    free(tier);
}

/* Leaves it unreaped, so that its pid is still ours to signal. */
static enum status check_daemon(const struct daemon *daemon, const char *name, struct error *err)
{
    siginfo_t end = {0};
    if (waitid(P_PID, (id_t)daemon->pid, &end, WEXITED | WNOHANG | WNOWAIT) != 0)
        return error_set(err, STATUS_STOPPED, "the private tier's %s has ended", name);
    if (end.si_pid == 0)
        return STATUS_OK;
    if (end.si_code == CLD_EXITED)
        return error_set(err, STATUS_STOPPED, "the private tier's %s exited with status %d", name,
                         end.si_status);
    return error_set(
        err, STATUS_STOPPED, "the private tier's %s was killed by signal %d%s", name, end.si_status,
        end.si_status == SIGKILL
            ? ", perhaps for lack of memory; a tier of `millrace serve` takes --memory_mb"
            : "");
}

enum status private_tier_check(const struct private_tier *tier, struct error *err)
{
    if (tier->owner != getpid())
        return STATUS_OK;
    enum status st = check_daemon(&tier->daemons[DISPATCHER], "dispatcher", err);
    return st == STATUS_OK ? check_daemon(&tier->daemons[WORKER], "worker", err) : st;
}

const char *private_tier_service(const struct private_tier *tier)
{
    return tier->daemons[DISPATCHER].address;
}

const char *private_tier_token(const struct private_tier *tier)
{
    return tier->token;
}
