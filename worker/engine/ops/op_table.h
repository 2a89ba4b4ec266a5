/* op_table.h: the ops on tensors. The build finds each array `const struct op NAME[]` in this
 * folder. It is a group, which ends with an op that has no name. */
#pragma once

#include "worker/engine/ops/op.h"

/* Ends with NULL. */
extern const struct op *const op_table[];

/* By its name in TensorFlow's graphs, among these groups; or NULL. */
const struct op *op_table_find(const struct op *const *groups, const char *name);
/* By its schema's own name. */
const struct op *op_table_find_step(const char *name);
