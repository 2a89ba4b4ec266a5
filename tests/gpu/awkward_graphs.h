/* awkward_graphs.h: models that reach the corners of the CUDA back end's planning, on the stand-in
 * and on a GPU. */
#pragma once

#include "trainer/backend/backend.h"

/* Runs the back-end suite on them. */
MUST_USE enum status awkward_graphs_check(backend_create_fn *create, struct error *err);
