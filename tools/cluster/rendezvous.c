/* `millrace muster`: its flags, and what its two sides share. */
#include "tools/cluster/rendezvous.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/clock.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/net/credentials.h"
#include "tools/cluster/host_list.h"
#include "tools/commands.h"

void rendezvous_keep_alive(int fd)
{
    const int yes = 1, interval_s = 10, probes = 5;
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &yes, sizeof yes);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &interval_s, sizeof interval_s);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval_s, sizeof interval_s);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
}

int rendezvous_answer_status(const char *line, const char **text)
{
    char *end;
    long status = strtol(line, &end, 10);
    if (end == line || *end != ' ' || status < 0 || status > RENDEZVOUS_STATUS_MAX)
        return -1;
    *text = end + 1;
    return (int)status;
}

static int run(struct rendezvous *rendezvous, const struct flags *flags, const char *job,
               const char *token_file, int64_t timeout_s)
{
    if ((size_t)rendezvous->host_index >= rendezvous->hosts.count)
        return flags_usage_error(flags, "--place is beyond the last host");
    struct credentials *credentials;
    struct error err;
    if (credentials_load(&(struct credential_settings){.token_file = token_file}, &credentials,
                         &err) != STATUS_OK)
        return flags_usage_error(flags, "%s", err.message);
    rendezvous->token = credentials->token;
    rendezvous->digest = XXH64(job, strlen(job), 0);
    rendezvous->deadline_ms = clock_now_ms() + timeout_s * 1000;
    log_init("millrace-launch", false);
    int status =
        rendezvous->host_index == 0 ? rendezvous_lead(rendezvous) : rendezvous_follow(rendezvous);
    credentials_destroy(credentials);
    return status;
}

int command_muster(int argc, char **argv)
{
    struct rendezvous rendezvous = {.port = RENDEZVOUS_PORT_DEFAULT};
    const char *job = NULL, *token_file = NULL;
    int64_t timeout_s = 600;
    struct flags *flags = flags_create(
        "millrace muster", "HOST... [FLAGS]",
        "Keeps a job's launchers in touch; millrace-launch runs it on every host. The first host\n"
        "leads: it prints 'ready' once all have come, and hands them the line 'STATUS TEXT' from\n"
        "its standard input. All exit with that status.");
    flags_operands(flags, "HOST", &rendezvous.hosts, 1, HOST_LIST_HOSTS_MAX);
    flags_int(flags, "place", &rendezvous.host_index, 0, HOST_LIST_HOSTS_MAX - 1,
              "which of the hosts this is");
    flags_int(flags, "port", &rendezvous.port, 1, ADDRESS_PORT_MAX, "the lead's port");
    flags_string(flags, "job", "TEXT", &job, "what the hosts must agree on");
    flags_int(flags, "status", &rendezvous.failure, 0, RENDEZVOUS_STATUS_MAX,
              "if not 0, this host could not start, and the job ends with this status");
    flags_int(flags, "timeout", &timeout_s, 1, INT32_MAX, "seconds to wait for the others");
    flags_string(flags, "token_file", "FILE", &token_file, "holds the secret that the hosts share");
    int exit_code;
    if (flags_parse(flags, argc, argv, &exit_code))
        exit_code = run(&rendezvous, flags, job ? job : "", token_file, timeout_s);
    string_list_free(&rendezvous.hosts);
    flags_destroy(flags);
    return exit_code;
}
