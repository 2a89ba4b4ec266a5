/* roles.h: temporary credentials, from the endpoints that hand them out.
 * Each call is one attempt, and leaves *out alone where there is no such role. */
#pragma once

#include "common/storage/s3/keys.h"
#include "common/storage/s3/profile.h"

MUST_USE enum status roles_web_identity(const struct profile *profile, struct keys *out,
                                        struct error *err);
MUST_USE enum status roles_container(const struct profile *profile, struct keys *out,
                                     struct error *err);
/* By IMDSv2. Silence means that this is no EC2 instance. */
MUST_USE enum status roles_instance(const struct profile *profile, struct keys *out,
                                    struct error *err);
