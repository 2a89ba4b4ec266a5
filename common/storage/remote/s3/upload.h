/* upload.h: a local file to an object, in parts if it is large. */
#pragma once

#include "common/storage/remote/url.h"

/* The store's `upload`. It holds one part in memory: 16 MiB, or a 10,000th of the file. */
MUST_USE enum status upload_to_s3(const char *local_path, const struct url *url, struct error *err);
