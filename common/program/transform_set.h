/* transform_set.h: the transforms of a program's fields, parsed. Zeroed, there are none. */
#pragma once

#include "common/program/program.h"
#include "common/program/transform.h"

struct transform_set {
    struct transform **of_field; /* NULL for a field that has none */
    struct function *functions;  /* beside them, where a worker has translated them */
    size_t field_count;
    size_t sent_bytes; /* of all their rows for one record: 0 if no field has one */
};

/* The program must be valid. On failure there is nothing to free. */
MUST_USE enum status transform_set_parse(const struct program *program, struct transform_set *set,
                                         struct error *err);
void transform_set_free(struct transform_set *set);

static inline const struct transform *transform_set_at(const struct transform_set *set,
                                                       size_t field)
{
    return field < set->field_count ? set->of_field[field] : NULL;
}
