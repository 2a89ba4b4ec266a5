/* endpoint.h: where AWS's services are, by a profile and the variables. Opens no socket.
 * The caller frees each URL. */
#pragma once

#include "common/storage/remote/s3/profile.h"

enum {
    ENDPOINT_REGION_BYTES = 64
};

/* Whether it is fit for a host name and a signature. */
bool endpoint_is_region(const char *text);
MUST_USE enum status endpoint_region(const struct profile *profile, const char **region,
                                     struct error *err);

/* Keys follow this URL and a slash. */
MUST_USE enum status endpoint_of_bucket(const struct profile *profile, const char *bucket,
                                        const char *region, char **url, struct error *err);
MUST_USE enum status endpoint_of_sts(const struct profile *profile, char **url, struct error *err);

/* *url is NULL if there is no such endpoint, or it is turned off. */
MUST_USE enum status endpoint_of_container(char **url, struct error *err);
MUST_USE enum status endpoint_of_instance(const struct profile *profile, char **url,
                                          struct error *err);
