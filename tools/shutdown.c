/* `millrace shutdown`: connects to a shutdown port, does what it asks, and says how that went. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/daemon/shutdown_port.h"
#include "common/daemon/tier_control.h"
#include "common/net/dial.h"
#include "common/net/token_proof.h"
#include "common/rpc/protocol.h"
#include "tools/commands.h"

enum {
    LINE_BYTES = 512
};

struct knock {
    struct address address;
    char target[ADDRESS_TEXT_BYTES];
    struct credentials *credentials;
    int64_t timeout_ms;
};

/* The port's last word is to close if it agrees, and to reset if it does not. */
static enum status explain(int ending, const char *refusal, struct error *err)
{
    switch (ending) {
    case ENODATA:
        return STATUS_OK;
    case ECONNREFUSED:
        return error_set(err, STATUS_UNAVAILABLE, "nothing is listening there");
    case ECONNRESET:
        return error_set(err, STATUS_DENIED, "%s", refusal);
    case 0:
    case EPROTO:
        return error_set(err, STATUS_INVALID, "what listens there is not a shutdown port");
    case EAGAIN:
        return error_set(err, STATUS_TIMEOUT,
                         "connected, but had no answer in time; is that the shutdown port?");
    default:
        return error_from_errno(err, ending, "connect");
    }
}

static enum status prove_token(const struct knock *knock, int fd, const char *challenge,
                               struct error *err)
{
    const char *token = credentials_token(knock->credentials);
    if (!token)
        return error_set(err, STATUS_UNTRUSTED, "it requires a token; give --token_file");
    char proof[TOKEN_PROOF_BYTES], line[LINE_BYTES];
    token_proof_make(token, SHUTDOWN_PURPOSE, challenge, proof);
    dial_write_line(fd, "%s", proof);
    return explain(dial_read_line(fd, line, sizeof line),
                   "it refused the token; check --token_file", err);
}

static enum status ask_dispatcher(const struct knock *knock, const char *published,
                                  struct error *err)
{
    if (!knock->credentials->cert)
        return error_set(err, STATUS_UNTRUSTED,
                         "it requires a certificate; give --tls_ca, --tls_cert and --tls_key");
    char *dispatcher = protocol_worker_address(published, knock->target);
    enum status st = tier_control_shutdown(knock->credentials, dispatcher, "millrace shutdown",
                                           knock->timeout_ms, err);
    free(dispatcher);
    return st;
}

static const char *text_after(const char *line, const char *lead)
{
    return strncmp(line, lead, strlen(lead)) == 0 ? line + strlen(lead) : NULL;
}

static enum status converse(const struct knock *knock, const struct addrinfo *to, struct error *err)
{
    static const char refusal[] = "it refused this address; see its --shutdown_allow and its log";
    int fd = dial_within(to, knock->timeout_ms);
    if (fd < 0)
        return explain(-fd, refusal, err);
    char line[LINE_BYTES];
    int ending = dial_read_line(fd, line, sizeof line);
    const char *challenge = ending ? NULL : text_after(line, SHUTDOWN_CHALLENGE);
    const char *dispatcher = ending ? NULL : text_after(line, SHUTDOWN_REFERRAL);
    enum status st = challenge    ? prove_token(knock, fd, challenge, err)
                     : dispatcher ? ask_dispatcher(knock, dispatcher, err)
                                  : explain(ending, refusal, err);
    close(fd);
    return st;
}

/* A name may have several addresses, of which the tier allows only one family. */
static enum status try_each_address(const struct knock *knock, struct error *err)
{
    struct addrinfo *found;
    if (dial_look_up(knock->address.host, knock->address.port, &found, err) != STATUS_OK)
        return error_status(err);
    enum status st = converse(knock, found, err);
    for (const struct addrinfo *at = found->ai_next; at && st != STATUS_OK; at = at->ai_next) {
        struct error later;
        if (converse(knock, at, &later) == STATUS_OK) {
            st = STATUS_OK;
        } else if (st == STATUS_UNAVAILABLE) {
            *err = later;
            st = error_status(err);
        }
    }
    freeaddrinfo(found);
    return st;
}

static int shut_down(const struct flags *flags, const char *target, double timeout_s,
                     const struct credential_settings *access)
{
    struct knock knock = {.timeout_ms = (int64_t)ceil(timeout_s * 1000)};
    struct error err;
    if (address_parse(target, SHUTDOWN_PORT_DEFAULT, &knock.address, &err) != STATUS_OK ||
        credentials_load(access, &knock.credentials, &err) != STATUS_OK)
        return flags_usage_error(flags, "%s", err.message);
    address_format(&knock.address, knock.target);
    enum status st = try_each_address(&knock, &err);
    credentials_destroy(knock.credentials);
    if (st != STATUS_OK) {
        log_error("shut down %s: %s", knock.target, err.message);
        return EXIT_FAILURE;
    }
    log_info("the tier at %s is shutting down", knock.target);
    return EXIT_SUCCESS;
}

int command_shutdown(int argc, char **argv)
{
    struct string_list targets = {0};
    struct credential_settings access;
    double timeout_s = 10;
    struct flags *flags = flags_create(
        "millrace shutdown", "HOST[:PORT] [FLAGS]",
        "Stops a whole tier through the shutdown port of any of its hosts (default port 16000).\n"
        "Returns once the request is accepted; the daemons are gone within two seconds.");
    flags_operands(flags, "HOST[:PORT]", &targets, 1, 1);
    flags_double(flags, "timeout", &timeout_s, 0.001, 86400,
                 "seconds to wait for the connection, and then for the answer");
    credential_settings_declare(&access, flags);
    int exit_code;
    if (flags_parse(flags, argc, argv, &exit_code))
        exit_code = shut_down(flags, targets.items[0], timeout_s, &access);
    string_list_free(&targets);
    flags_destroy(flags);
    return exit_code;
}
