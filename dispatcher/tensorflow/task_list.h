/* task_list.h: tells a client, or a worker, of an iteration's tasks. */
#pragma once

#include "dispatcher/tensorflow/job_table.h"

void task_list_reply(struct rpc_call *call, const struct tf_iteration *iteration);
void task_list_reply_task(struct rpc_call *call, const struct tf_task *task);
