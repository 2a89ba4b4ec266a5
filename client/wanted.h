/* wanted.h: one field of the caller's options, copied and checked. */
#pragma once

#include "client/millrace.h"
#include "common/program/program.h"
#include "common/program/transform.h"

struct wanted {
    struct millrace_field asked; /* owns what it points to; its dtype and divisor are filled in */
    const struct transform *transform; /* borrowed, or NULL */
};

struct wanted wanted_copy(const struct millrace_field *field);
/* Checks the client's part of it, once the workers' has proved valid. */
MUST_USE enum status wanted_settle(struct wanted *wanted, const struct transform *transform,
                                   struct error *err);
void wanted_free(struct wanted *wanted);

/* The workers' part of it, which borrows from it. */
struct field wanted_field(const struct wanted *wanted);
