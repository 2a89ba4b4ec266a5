/* field_spec.h: one field of the caller's options, copied and checked. */
#pragma once

#include "client/millrace.h"
#include "common/program/program.h"
#include "common/program/transform.h"

struct field_spec {
    struct millrace_field asked; /* owns what it points to; its dtype and divisor are filled in */
    const struct transform *transform; /* borrowed, or NULL */
};

struct field_spec field_spec_copy(const struct millrace_field *field);
/* Checks the client's part of it, once the workers' has proved valid. */
MUST_USE enum status field_spec_settle(struct field_spec *spec, const struct transform *transform,
                                       struct error *err);
void field_spec_free(struct field_spec *spec);

/* The workers' part of it, which borrows from it. */
struct field field_spec_field(const struct field_spec *spec);
