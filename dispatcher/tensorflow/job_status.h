/* job_status.h: the job table's jobs, for a StatusReply. Pure. */
#pragma once

#include "dispatcher/tensorflow/job_table.h"

/* Sets the reply's `tf_jobs`, which the caller frees, oldest first. They borrow their strings. */
void job_status_describe(const struct job_table *job_table, Millrace__StatusReply *reply);
