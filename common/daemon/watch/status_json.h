/* status_json.h: a status as the object that docs/watching.md describes. */
#pragma once

#include <jansson.h>

#include "proto/millrace.pb-c.h"

enum {
    STATUS_JSON_DIGITS = 14 /* for JSON_REAL_PRECISION */
};

/* `dispatcher` is the address that gave the status, or "" for a daemon's own. */
json_t *status_json(const Millrace__StatusReply *status, const char *dispatcher);
