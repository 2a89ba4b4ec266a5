#include "worker/engine/ops/op_table.h"

#include <string.h>

#define OP_GROUP(name) extern const struct op name[];
#include "worker/engine/ops/groups.inc"
#undef OP_GROUP

#define OP_GROUP(name) name,
const struct op *const op_table[] = {
#include "worker/engine/ops/groups.inc"
    NULL};

const struct op *op_table_find(const struct op *const *groups, const char *name)
{
    for (; *groups; groups++)
        for (const struct op *op = *groups; op->name; op++)
            if (op->outputs && strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

const struct op *op_table_find_step(const char *name)
{
    const struct op *found = NULL;
    for (const struct op *const *group = op_table; *group && !found; group++)
        for (const struct op *op = *group; op->name && !found; op++)
            if (op->schema && strcmp(op->schema->names[0], name) == 0)
                found = op;
    ASSERT(found); /* or schemas.inc is out of date */
    return found;
}
