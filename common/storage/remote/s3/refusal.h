/* refusal.h: what an error from S3 means. Opens no socket. */
#pragma once

#include "common/storage/remote/http.h"
#include "common/storage/remote/s3/keys.h"
#include "common/storage/remote/s3/xml.h"

/* Sets the cause, without the URL and without any secret of `keys`, and yields its status. */
MUST_USE enum status refusal_explain(const struct http_reply *reply, const struct xml *body,
                                     const struct keys *keys, struct error *err);
