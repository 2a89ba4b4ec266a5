/* fabric.h: the network between a job's hosts, and MPI's and NCCL's use of it. Calls block. */
#pragma once

#include "tools/sagemaker/job.h"

/* Waits until every host's name resolves, which at the start of a job it may not. Adds the flags
 * that let those hosts read, since a VPC's addresses need not be private ones. */
MUST_USE enum status fabric_await_names(const struct roles *roles, int64_t timeout_s,
                                        struct string_list *serve_flags, struct error *err);

/* Sets MPI's and NCCL's variables in our environment, where they are not set already. */
MUST_USE enum status fabric_set_variables(const struct sagemaker_job *job, struct error *err);

/* The launcher's --mpirun_flags=..., for after fabric_set_variables. The caller frees it. */
char *fabric_mpirun_flag(const struct hyperparameters *values);
