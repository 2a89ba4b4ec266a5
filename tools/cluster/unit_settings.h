/* unit_settings.h: what the systemd units' environment file says. Calls block. */
#pragma once

#include "common/base/address.h"
#include "tools/cluster/env_file.h"

enum unit_setting {
    SETTING_DATA_ROOT,
    SETTING_DISPATCHER,
    SETTING_CURRENT_HOST,
    SETTING_ACCESS_FLAGS,
    SETTING_DAEMON_FLAGS,
    SETTING_DISPATCHER_FLAGS,
    SETTING_WORKER_FLAGS,
    SETTING_SHUTDOWN_FLAGS,
    SETTING_TRAINER_FLAGS,
    SETTING_COUNT
};

struct unit_settings {
    const char *path;
    struct env_file file;
    const char *values[SETTING_COUNT];       /* NULL if absent or empty */
    struct string_list words[SETTING_COUNT]; /* of the settings that hold flags */
    struct address dispatcher;
    bool has_dispatcher; /* on this host */
};

/* Errors name the file, the line and the setting. Borrows the path. Free the settings either way.
 */
MUST_USE enum status unit_settings_read(const char *path, struct unit_settings *settings,
                                        struct error *err);
void unit_settings_free(struct unit_settings *settings);

/* Each has the programs judge their own flags, and they log what they refuse. */
MUST_USE enum status unit_settings_check_tier(const struct unit_settings *settings,
                                              struct error *err);
MUST_USE enum status unit_settings_check_trainer(const struct unit_settings *settings,
                                                 struct error *err);

/* A worker's HTTP port lies as far from the daemons' --http_port as its own port does from the
 * dispatcher's. 0 if there is none. The flags must have been checked. */
MUST_USE enum status unit_settings_http_port(const struct unit_settings *settings, int worker_port,
                                             int *http_port, struct error *err);

/* Puts the file's other variables into our environment. */
void unit_settings_export(const struct unit_settings *settings);
