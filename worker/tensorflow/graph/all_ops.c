#include "worker/tensorflow/graph/all_ops.h"

#include <string.h>

#include "worker/engine/ops/op_table.h"

const struct op *const graph_op_table[] = {call_ops, source_ops, mapping_ops, ordering_ops, NULL};

static const struct op *find_in(const struct op *const *groups, const char *name)
{
    for (; *groups; groups++)
        for (const struct op *op = *groups; op->name; op++)
            if (strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

const struct op *all_ops_find(const char *name)
{
    const struct op *op = find_in(op_table, name);
    return op ? op : find_in(graph_op_table, name);
}
