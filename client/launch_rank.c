#include <stdlib.h>
#include <string.h>

#include "client/report.h"
#include "client/run/launch.h"
#include "client/run/process.h"

static bool is_decimal(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

static enum millrace_status find_rank(bool is_interactive, struct millrace_launch *launch,
                                      struct millrace_error *error)
{
    *launch = (struct millrace_launch){.world_size = 1};
    for (const struct launcher *at = launchers; at < launchers + LAUNCHER_KINDS; at++) {
        const char *rank = getenv(at->rank), *size = getenv(at->size);
        rank = rank ? rank : "";
        if (!size || !*size || (strcmp(size, "1") == 0 && !*rank) ||
            launch_only_inherits(at->rank, is_interactive))
            continue;
        int64_t number = launch_number(at->rank), count = launch_number(at->size);
        if (is_decimal(rank) && is_decimal(size) && number < count && count <= UINT32_MAX) {
            *launch =
                (struct millrace_launch){(uint32_t)number, (uint32_t)count, at->rank, at->size};
            break;
        }
        struct error err;
        error_format(
            &err, STATUS_INVALID,
            "%s='%s' and %s='%s' do not name a rank: correct them, or give rank and world_size",
            at->rank, rank, at->size, size);
        return report(&err, error);
    }
    return MILLRACE_OK;
}

enum millrace_status millrace_launch_rank(bool is_interactive, struct millrace_launch *launch,
                                          struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, find_rank(is_interactive, launch, error),
                   report(fatal, error));
}

int64_t millrace_launch_age_ms(void)
{
    RETURN_TRAPPED(int64_t, process_age_ms(), ((void)fatal, 0));
}
