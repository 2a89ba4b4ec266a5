/* preflight.h: whether this worker has a dataset's files as the dispatcher has them. A pipeline
 * cannot hand back what it has begun, so this is asked first. Calls block. */
#pragma once

#include "worker/tensorflow/graph/dataset.h"
#include "worker/tensorflow/tasks/task.h"

/* Looks at a spread of the files. Fails only for one that the dispatcher can read, and then tells
 * the self check. */
MUST_USE enum status preflight_check(const struct task_settings *settings, struct rpc_client *rpc,
                                     const struct dataset *dataset, struct error *err);
