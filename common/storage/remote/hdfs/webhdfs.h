/* webhdfs.h: one WebHDFS operation, as the user, at whichever name node is active.
 * Calls block, and may come from any thread. Errors give the cause, but not the URL. */
#pragma once

#include <jansson.h>

#include "common/storage/remote/http.h"
#include "common/storage/remote/url.h"

struct webhdfs_call {
    const struct url *cluster; /* its path is not used */
    const char *method;
    const char *path; /* literal, with no slash in front */
    const char *op;   /* and its parameters, encoded: "OPEN&offset=1" */
};

/* One attempt. Unless `json` is NULL, the caller owns *json, which is NULL for an empty reply. */
MUST_USE enum status webhdfs_ask(const struct webhdfs_call *call, json_t **json, struct error *err);

/* One attempt at a call that the name node hands on to a data node. `transfer` gives the buffer
 * or the file. *got counts the bytes put in the buffer, after a failure too. */
MUST_USE enum status webhdfs_transfer(const struct webhdfs_call *call, struct http_request transfer,
                                      size_t *got, struct error *err);

/* The permission for a new file. Hadoop leaves its umask to the client. */
MUST_USE enum status webhdfs_file_mode(const struct url *cluster, unsigned *mode,
                                       struct error *err);
