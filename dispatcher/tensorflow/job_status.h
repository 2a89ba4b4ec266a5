/* job_status.h: the ledger's jobs, for a StatusReply. Pure. */
#pragma once

#include "dispatcher/tensorflow/ledger.h"

/* Sets the reply's `tf_jobs`, which the caller frees, oldest first. They borrow their strings. */
void job_status_describe(const struct ledger *ledger, Millrace__StatusReply *reply);
