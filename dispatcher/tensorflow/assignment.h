/* assignment.h: which workers serve an iteration, and which of its elements each gets. Pure. */
#pragma once

#include "dispatcher/tensorflow/job_table.h"

/* Brings the iteration's tasks into line with the workers that are alive. */
void assignment_update(struct job_table *job_table, struct tf_iteration *iteration,
                       const struct tier *tier);

/* Does without the worker of a task that has not begun, unless no other is left. It may free the
 * task. */
MUST_USE enum status assignment_decline(struct job_table *job_table, struct tf_task *task,
                                        const struct tier *tier, struct error *err);

void assignment_note_done(struct tf_task *task);
/* Whether every element that is still to be had has been handed to a client. */
bool assignment_is_finished(const struct tf_iteration *iteration);
/* Fails if lost workers have made an endless dataset end. */
MUST_USE enum status assignment_check(const struct tf_iteration *iteration, struct error *err);

/* Sets the task's claim_first and claim_count, as for a ClaimRequest. */
MUST_USE enum status assignment_claim(struct tf_task *task, uint64_t serial, uint32_t point,
                                      uint64_t pass, uint32_t count, struct error *err);
