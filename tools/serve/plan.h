/* plan.h: turns the command line of `millrace serve` into what this host must run. */
#pragma once

#include "common/base/address.h"
#include "common/daemon/daemon_flags.h"
#include "common/daemon/shutdown_port.h"
#include "common/net/cidr.h"
#include "tools/serve/supervisor.h"

struct plan {
    struct daemon_settings daemon;
    struct shutdown_settings shutdown;
    struct cidr_list *allowed;
    struct credentials *credentials;

    char dispatcher[ADDRESS_TEXT_BYTES]; /* as this host reaches it */
    char published[ADDRESS_TEXT_BYTES];  /* the same for other hosts: :PORT if it is here */
    bool has_dispatcher;                 /* then it is the first child */
    struct child_command *children;
    size_t child_count;
    char *summary; /* "dispatcher on port 6000; workers on ports 6001-6002; ..." */

    struct string_list arguments; /* what the settings borrow from */
};

/* False means that the command should exit with *exit_code. Free the plan either way. */
MUST_USE bool plan_from_arguments(struct plan *plan, int argc, char *const *argv, int *exit_code);
void plan_free(struct plan *plan);
