#include "tools/sagemaker/ssh.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/alloc.h"
#include "common/storage/path.h"
#include "common/storage/text_file.h"
#include "tools/sagemaker/child.h"
#include "tools/sagemaker/stop_request.h"

enum {
    LOOK_AGAIN_MS = 20
};

/* A channel's files are readable by all, and ssh refuses such a key. */
static enum status copy_key(const char *path, const struct scratch_folder *scratch,
                            struct error *err)
{
    struct string_list lines = {0};
    enum status st = text_file_read(path, "key", &lines, err);
    for (size_t i = 0; i < lines.count && st == STATUS_OK; i++)
        if (*lines.items[i])
            st = scratch_folder_write(scratch, "key", err, "%s\n", lines.items[i]);
    string_list_free(&lines);
    return st;
}

static enum status trust_key(const struct scratch_folder *scratch, struct error *err)
{
    char *key = alloc_format("%s/key", scratch->path);
    char *argv[] = {"ssh-keygen", "-y", "-P", "", "-f", key, NULL};
    struct bytes public = {0};
    enum status st = child_run(argv, &public, err);
    if (st == STATUS_OK)
        st = scratch_folder_write(scratch, "authorized", err, "%s", (const char *)public.data);
    if (st == STATUS_OK)
        st = scratch_folder_write(scratch, "known", err, "job %s", (const char *)public.data);
    bytes_free(&public);
    free(key);
    return st;
}

static enum status configure(const struct scratch_folder *scratch, int port, struct error *err)
{
    const char *at = scratch->path;
    if (scratch_folder_write(scratch, SSH_CLIENT_FILE, err,
                             "Port %d\nIdentityFile %s/key\nIdentitiesOnly yes\n"
                             "IdentityAgent none\nHostKeyAlias job\nUserKnownHostsFile %s/known\n"
                             "StrictHostKeyChecking yes\n",
                             port, at, at) != STATUS_OK)
        return error_status(err);
    /* StrictModes would refuse any file under /tmp. */
    return scratch_folder_write(scratch, "sshd_config", err,
                                "Port %d\nHostKey %s/key\nAuthorizedKeysFile %s/authorized\n"
                                "PidFile %s/listening\nAuthenticationMethods publickey\n"
                                "DisableForwarding yes\nStrictModes no\nLogLevel ERROR\n",
                                port, at, at, at);
}

/* sshd writes its PidFile once it has its port. */
static enum status await_listening(const struct scratch_folder *scratch, pid_t *server,
                                   struct error *err)
{
    char *sign = alloc_format("%s/listening", scratch->path);
    enum status st = STATUS_OK;
    while (st == STATUS_OK && !path_exists(sign)) {
        st = stop_request_wait(LOOK_AGAIN_MS, err);
        if (waitpid(*server, NULL, WNOHANG) != 0) {
            *server = 0;
            st = error_set(err, STATUS_IO, "sshd, which MPI needs, could not start; see the log");
        }
    }
    free(sign);
    return st;
}

enum status ssh_start(const struct ssh_settings *settings, const struct scratch_folder *scratch,
                      pid_t *server, struct error *err)
{
    if (copy_key(settings->key, scratch, err) != STATUS_OK || trust_key(scratch, err) != STATUS_OK)
        return error_wrap(err,
                          "trainers on several hosts need a private key with no passphrase, in "
                          "the image or in the channel 'ssh': %s",
                          settings->key);
    if (configure(scratch, (int)settings->port, err) != STATUS_OK)
        return error_status(err);
    mkdir("/run/sshd", 0755); /* left to an init system, which a container lacks */
    char *file = alloc_format("%s/sshd_config", scratch->path);
    char *argv[] = {(char *)settings->sshd, "-D", "-e", "-f", file, NULL};
    enum status st = child_start(argv, false, server, NULL, err);
    free(file);
    return st == STATUS_OK ? await_listening(scratch, server, err) : st;
}

void ssh_stop(pid_t server)
{
    /* It may have ended and been reaped, and its number is then no longer ours to signal. */
    if (waitpid(server, NULL, WNOHANG) == 0 && kill(server, SIGTERM) == 0)
        waitpid(server, NULL, 0);
}
