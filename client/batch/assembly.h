/* assembly.h: turns a step's rows into the arrays that the caller asked for. One thread. */
#pragma once

#include "client/core/fetch.h"
#include "client/job/job_spec.h"

struct assembly;

/* Borrows the spec. */
struct assembly *assembly_create(const struct job_spec *spec);
void assembly_destroy(struct assembly *assembly);

/* *batch holds until the next call. */
MUST_USE enum status assembly_build(struct assembly *assembly, const struct fetch_step *whole,
                                    const struct millrace_batch **batch, struct error *err);
/* Hands over the data of one of that batch's arrays, for array_pool_put. */
void *assembly_take(struct assembly *assembly, size_t field);
