/* roles.h: which of a job's hosts serve and which train. It does no I/O. */
#pragma once

#include "tools/sagemaker/hyperparameters.h"

struct roles {
    const char *here;                     /* borrowed from the resources */
    struct string_list servers, trainers; /* in SageMaker's order; one group has only trainers */
    struct string_list host_list;         /* the launcher's lines, equal on every host */
    bool trains, leads, has_workers;      /* this host */
};

/* Free *out whatever the result. */
MUST_USE enum status roles_assign(const json_t *resources, const struct hyperparameters *values,
                                  struct roles *out, struct error *err);
void roles_free(struct roles *roles);

static inline bool roles_alone(const struct roles *roles)
{
    return roles->host_list.count == 1;
}

/* This host's name in the host list. A lone host need not wait for its own name to resolve. */
static inline const char *roles_listed_name(const struct roles *roles)
{
    return roles_alone(roles) ? "localhost" : roles->here;
}
