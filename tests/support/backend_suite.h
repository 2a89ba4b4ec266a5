/* backend_suite.h: compares any back end with plain C, on many small models of awkward sizes.
 * It needs no test framework, so that it can also run on a bare machine. */
#pragma once

#include "tests/support/trial.h"

/* Two tensors agree if no value differs by more than this share of the larger magnitude in the
 * expected one, plus the floor. Only the order of float32 sums should set them apart. */
#define BACKEND_SUITE_TOLERANCE 2e-5
#define BACKEND_SUITE_FLOOR 2e-7

/* Stops at the first difference, and names the model, the check and the place. */
MUST_USE enum status backend_suite_run(backend_create_fn *create, size_t threads,
                                       struct error *err);
/* The same checks, with every optimizer, on the models of graphs.h or on the caller's own. */
MUST_USE enum status backend_suite_run_graphs(backend_create_fn *create, size_t threads,
                                              struct error *err);
MUST_USE enum status backend_suite_run_specs(const struct trial_spec *specs, size_t count,
                                             backend_create_fn *create, size_t threads,
                                             struct error *err);
