/* ssh.h: lets the lead's mpirun reach the other trainer hosts. One key, which they all hold, proves
 * both the user and the server. Nothing in ~/.ssh or /etc/ssh is read or changed. Calls block. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "tools/sagemaker/scratch.h"

#define SSH_CLIENT_FILE "ssh_config" /* in the scratch folder, for ssh -F */

struct ssh_settings {
    const char *sshd; /* a full path, as it demands */
    const char *key;
    int64_t port;
};

/* Returns once sshd listens. If *server is then above 0, whatever the result, pass it to ssh_stop.
 */
MUST_USE enum status ssh_start(const struct ssh_settings *settings,
                               const struct scratch_folder *scratch, pid_t *server,
                               struct error *err);
void ssh_stop(pid_t server);
