/* millrace status: a look at a tier's workers and jobs, once or again and again. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/log.h"
#include "common/daemon/daemon_flags.h"
#include "common/daemon/watch/status_json.h"
#include "common/rpc/protocol.h"
#include "common/rpc/rpc_client.h"
#include "tools/commands.h"
#include "tools/status_text.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    MOST_LISTED = 16,
    SECONDS_MAX = 86400
};

struct look {
    const char *service_flag;
    double timeout_s, interval_s;
    bool json, watch, all;
    struct credential_settings access;

    char service[ADDRESS_TEXT_BYTES];
    struct credentials *credentials;
};

static struct flags *declare_flags(struct look *look)
{
    struct flags *flags = flags_create(
        "millrace status", "[--service HOST:PORT] [--watch] [--json]",
        "Shows a tier's workers and jobs, how long each rank waits for data, and whether more\n"
        "workers would help. Rates cover the last few seconds.");
    *look = (struct look){.service_flag = "localhost:6000", .timeout_s = 10, .interval_s = 2};
    flags_string(flags, "service", "HOST:PORT", &look->service_flag, "the dispatcher");
    flags_double(flags, "timeout", &look->timeout_s, 0.001, SECONDS_MAX,
                 "seconds to wait for an answer");
    flags_bool(flags, "json", &look->json, "write JSON, with every worker, job and rank");
    flags_bool(flags, "all", &look->all,
               "list every worker, job and rank, and not only 16 of each");
    flags_bool(flags, "watch", &look->watch, "look again and again, until interrupted");
    flags_double(flags, "interval", &look->interval_s, 0.1, SECONDS_MAX, "seconds between looks");
    credential_settings_declare(&look->access, flags);
    return flags;
}

static enum status ask(const struct look *look, json_t **status, struct error *err)
{
    Millrace__StatusRequest request = MILLRACE__STATUS_REQUEST__INIT;
    request.most_listed = look->json || look->all ? 0 : MOST_LISTED;
    struct rpc_message reply;
    if (rpc_call_once(look->credentials, look->service, &protocol_get_status, &request.base,
                      (int64_t)ceil(look->timeout_s * 1000), &reply, err) != STATUS_OK)
        return error_wrap(err, "ask the dispatcher at %s", look->service);
    *status = status_json((const Millrace__StatusReply *)reply.body, look->service);
    rpc_message_free(&reply);
    return STATUS_OK;
}

static void print(const struct look *look, const json_t *status)
{
    if (!look->json) {
        status_text_write(stdout, status, look->all ? SIZE_MAX : MOST_LISTED);
        return;
    }
    json_dumpf(status, stdout,
               JSON_INDENT(look->watch ? 0 : 2) | JSON_REAL_PRECISION(STATUS_JSON_DIGITS));
    putchar('\n');
}

/* `lead` goes first, once there is an answer or an error to replace what it may erase. */
static enum status show(const struct look *look, const char *lead)
{
    json_t *status = NULL;
    struct error err;
    enum status st = ask(look, &status, &err);
    fputs(lead, stdout);
    if (st == STATUS_OK)
        print(look, status);
    fflush(stdout);
    if (st != STATUS_OK)
        log_error("%s", err.message);
    json_decref(status);
    return st;
}

/* It outlasts the dispatcher, since a restart is worth watching. */
static int watch(const struct look *look)
{
    const char *term = getenv("TERM");
    bool redraws = !look->json && isatty(STDOUT_FILENO) && !(term && strcmp(term, "dumb") == 0);
    const struct timespec pause = {(time_t)look->interval_s,
                                   (long)(fmod(look->interval_s, 1) * 1e9)};
    for (const char *gap = "";; gap = look->json ? "" : "\n") {
        enum status st = show(look, redraws ? CLEAR_SCREEN : gap);
        if (st != STATUS_OK && st != STATUS_UNAVAILABLE && st != STATUS_TIMEOUT)
            return EXIT_FAILURE;
        if (ferror(stdout))
            return EXIT_SUCCESS; /* main reports it, and fails */
        nanosleep(&pause, NULL);
    }
}

static int run(struct look *look, const struct flags *flags)
{
    struct address dispatcher;
    struct error err;
    if (address_parse(look->service_flag, DISPATCHER_PORT_DEFAULT, &dispatcher, &err) != STATUS_OK)
        return flags_usage_error(flags, "--service: %s", err.message);
    if (credentials_load(&look->access, &look->credentials, &err) != STATUS_OK)
        return flags_usage_error(flags, "%s", err.message);
    address_format(&dispatcher, look->service);
    if (look->watch)
        return watch(look);
    return show(look, "") == STATUS_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_status(int argc, char **argv)
{
    struct look look;
    struct flags *flags = declare_flags(&look);
    int exit_code;
    if (flags_parse(flags, argc, argv, &exit_code))
        exit_code = run(&look, flags);
    credentials_destroy(look.credentials);
    flags_destroy(flags);
    return exit_code;
}
