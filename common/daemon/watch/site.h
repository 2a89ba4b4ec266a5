/* site.h: what a daemon serves on --http_port: a status page, /metrics and /healthz. */
#pragma once

#include "proto/millrace.pb-c.h"

#include "common/base/bytes.h"
#include "common/net/credentials.h"

enum {
    SITE_MOST_LISTED = 32 /* workers, and ranks of each job */
};

/* Everything here is borrowed for the life of the site. */
struct site_settings {
    const char *bind;
    int port; /* 0 for no site */
    const struct credentials *credentials;
    /* Calls site_pack with the daemon's status, its trend included. Runs on the site's threads. */
    void (*describe)(void *context, struct bytes *packed);
    void *context;
};

struct site;

/* With no port, sets *out to NULL. */
MUST_USE enum status site_start(const struct site_settings *settings, struct site **out,
                                struct error *err);
void site_stop(struct site *site);

/* A copy that the site can lay out once the daemon's lock is free again. One with no advice is a
 * worker's. */
void site_pack(const Millrace__StatusReply *status, struct bytes *packed);
