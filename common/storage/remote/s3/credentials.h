/* credentials.h: the process's AWS credentials, found by chain.h and renewed before they
 * expire. Any thread may call. While one renews them, the others go on with the old ones. */
#pragma once

#include "common/storage/remote/s3/keys.h"

/* Gives a copy, which is anonymous if there are none. */
MUST_USE enum status credentials_get(struct keys *out, struct error *err);

/* For keys that a server refused. Whether there are now others to try. */
MUST_USE enum status credentials_replace(const struct keys *refused, bool *replaced,
                                         struct error *err);
