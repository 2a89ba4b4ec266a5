/* tasks.h: what a launcher's variables say about the copies of this program that it started. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* Whether the launcher offers MPI a way to join them. */
bool tasks_use_mpi(void);

/* Call it before starting MPI, which aborts under a launcher that it was not built for. */
void tasks_hint_at_plug_in(void);

/* For a process that MPI has joined to no other: refuses to be one of several such. */
MUST_USE enum status tasks_check_alone(struct error *err);
