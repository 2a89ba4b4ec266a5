/* daemon_flags.h: the daemons' flags, which `millrace serve` takes too and hands on.
 * Each declare call sets the defaults; each forward call adds what was given to a child's argv. */
#pragma once

#include "common/base/flags.h"
#include "common/net/credentials.h"

enum {
    DISPATCHER_PORT_DEFAULT = 6000,
    WORKER_PORT_DEFAULT = 6001,
    WORKER_SETTING_FITTED = -1
};

/* For both daemons. */
struct daemon_settings {
    const char *bind; /* NULL for every address */
    struct string_list data_roots;
    int log_level;
    int64_t http_port; /* 0 for none; not forwarded, since each daemon needs its own */
    struct credential_settings access;
    struct string_list read_allow;
    bool trust_network;
    int64_t max_connections;
};

struct dispatcher_settings {
    const char *state_dir;
    double tf_timeout_s;
};

struct worker_settings {
    const char *advertise;
    /* Each is WORKER_SETTING_FITTED unless it was given. */
    int64_t memory_mb, threads, cache_mb, window_mb, max_record_mb, pipeline_mb;
};

void daemon_settings_declare(struct daemon_settings *settings, struct flags *flags);
void dispatcher_settings_declare(struct dispatcher_settings *settings, struct flags *flags);
void worker_settings_declare(struct worker_settings *settings, struct flags *flags);

/* Starts a section, so it comes last. */
void daemon_settings_declare_access(struct daemon_settings *settings, struct flags *flags);
void daemon_settings_free(struct daemon_settings *settings);
/* They say which addresses are served, too. A failure is wrong usage. Destroy *out either way. */
MUST_USE enum status daemon_settings_load_credentials(const struct daemon_settings *settings,
                                                      struct credentials **out, struct error *err);
/* Logs a warning if strangers on other hosts could use the daemon. */
void daemon_settings_warn_if_open(const struct daemon_settings *settings);

void daemon_settings_forward(const struct daemon_settings *settings, const struct flags *flags,
                             struct string_list *argv);
void dispatcher_settings_forward(const struct flags *flags, struct string_list *argv);
/* All but --advertise, whose port differs from one worker to the next. */
void worker_settings_forward(const struct flags *flags, struct string_list *argv);
/* The flag for a worker that may use one of so many equal shares of the memory. The caller frees
 * it. */
char *worker_settings_share_flag(int shares);
