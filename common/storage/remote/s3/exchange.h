/* exchange.h: one signed exchange with S3 or STS. */
#pragma once

#include "common/storage/remote/http.h"
#include "common/storage/remote/s3/keys.h"
#include "common/storage/remote/s3/profile.h"

/* As http_exchange, trusting the profile's authorities. signature.h says what the URL must be. */
MUST_USE enum status exchange_signed(const struct profile *profile, const struct keys *keys,
                                     const char *region, const char *service,
                                     struct http_request request, struct http_reply *reply,
                                     struct error *err);
