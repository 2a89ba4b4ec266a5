/* shutdown_port.h: the TCP port on which a bare connection asks the tier to stop.
 * An allowed peer's connection is closed in the ordinary way, and any other is reset, so a peer
 * that cares can tell which it was.
 *
 * With a token, the port first sends SHUTDOWN_CHALLENGE and a challenge, and the peer answers with
 * its proof; see token_proof.h. With mutual TLS alone, it sends SHUTDOWN_REFERRAL and the address
 * of the dispatcher, which can check a certificate, and stops nothing. Each message is one line.
 *
 * Use it only from its loop's thread. */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "common/base/error.h"
#include "common/base/flags.h"
#include "common/base/string_list.h"
#include "common/net/cidr.h"
#include "common/net/credentials.h"

#define SHUTDOWN_CHALLENGE "millrace-shutdown 1 token "
#define SHUTDOWN_REFERRAL "millrace-shutdown 1 dispatcher "
#define SHUTDOWN_PURPOSE "shutdown"

enum {
    SHUTDOWN_PORT_DEFAULT = 16000
};

struct shutdown_settings {
    int64_t port; /* 0 for none */
    double linger_s;
    struct string_list allow; /* for cidr_list_create; the caller frees it */
};

/* Sets the defaults, and declares --shutdown_port, --shutdown_linger and --shutdown_allow. */
void shutdown_settings_declare(struct shutdown_settings *settings, struct flags *flags);

struct shutdown_port;

/* Who may stop the tier. What it points to must outlast the port. */
struct shutdown_guard {
    const struct cidr_list *allowed;
    const struct credentials *credentials;
    const char *dispatcher; /* HOST:PORT, or :PORT on this host */
};

/* Called at most once, and not once the port lingers. It may call the functions below, and should
 * log `reason`: "a connection from 10.0.0.5 to port 16000". */
typedef void shutdown_requested(void *context, const char *reason);

/* Listens on `bind_host`, or everywhere if that is a wildcard. If the port is taken, blocks for
 * as long as a predecessor may linger on it. With port 0, succeeds and sets *out to NULL.
 *
 * The port frees itself, and sets *out to NULL as it goes, so the functions below may be given
 * *out at any time. It must stay in place until then. */
MUST_USE enum status shutdown_port_open(uv_loop_t *loop, const char *bind_host,
                                        const struct shutdown_settings *settings,
                                        struct shutdown_guard guard, shutdown_requested *requested,
                                        void *context, struct shutdown_port **out,
                                        struct error *err);

/* Goes on accepting, and closes just before the linger is up, so that the process can be gone by
 * then. The linger runs from the request if that came here, and otherwise from now. NULL-safe. */
void shutdown_port_linger(struct shutdown_port *port);
/* Closes now, lingering or not. The loop must run once more to free it. NULL-safe. */
void shutdown_port_close(struct shutdown_port *port);
