/* rendezvous.h: keeps a job's launchers in touch. Each connects to the lead's and says one line,
 *
 *     millrace-muster 1 DIGEST INDEX STATUS
 *
 * with its index among the hosts, and 0 or the exit status of its failure to start. It stays until
 * the one line of the answer, "STATUS TEXT", says how the job ended. A connection that is lost
 * says that a launcher is gone, which a shell script could not learn by itself.
 *
 * A lead that has a token first replies with RENDEZVOUS_CHALLENGE and a challenge, and heeds the
 * greeting only after a line with the proof; see token_proof.h. Calls block. */
#pragma once

#include <stdint.h>

#include "common/base/string_list.h"

#define RENDEZVOUS_GREETING "millrace-muster 1 "
#define RENDEZVOUS_CHALLENGE "token "
#define RENDEZVOUS_PURPOSE "muster"

enum {
    RENDEZVOUS_PORT_DEFAULT = 16001,
    RENDEZVOUS_LINE_BYTES = 512,
    RENDEZVOUS_STATUS_MAX = 255
};

struct rendezvous {
    struct string_list hosts; /* the lead is first */
    const char *token;        /* or NULL */
    int64_t host_index, port;
    int64_t failure;     /* of this host's start, or 0 */
    uint64_t digest;     /* of what the hosts must agree on */
    int64_t deadline_ms; /* for all to have met */
};

/* Both return the job's exit status. The lead prints "ready" when all have come, and then takes
 * its answer from standard input. */
int rendezvous_lead(const struct rendezvous *rendezvous);
int rendezvous_follow(const struct rendezvous *rendezvous);

/* Makes a peer that has lost power or network fail the connection within a minute. */
void rendezvous_keep_alive(int fd);
/* Returns -1 unless the line is an answer. */
int rendezvous_answer_status(const char *line, const char **text);
