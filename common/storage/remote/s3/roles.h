/* roles.h: temporary credentials, from the endpoints that hand them out. Each call is one attempt.
 */
#pragma once

#include "common/storage/remote/s3/keys.h"
#include "common/storage/remote/s3/profile.h"

/* A role to ask STS for. */
struct role {
    const char *arn;
    const char *session_name, *external_id, *duration_s; /* each may be NULL */
};

/* `profile` says where STS is. */
MUST_USE enum status roles_assume(const struct profile *profile, const struct role *role,
                                  const struct keys *caller, struct keys *out, struct error *err);
MUST_USE enum status roles_web_identity(const struct profile *profile, const struct role *role,
                                        const char *token_path, struct keys *out,
                                        struct error *err);

/* These leave *out anonymous where there is no such role. */
MUST_USE enum status roles_container(const struct profile *profile, struct keys *out,
                                     struct error *err);
/* By IMDSv2, or else by IMDSv1. Silence to both means that this is no EC2 instance. */
MUST_USE enum status roles_instance(const struct profile *profile, struct keys *out,
                                    struct error *err);
