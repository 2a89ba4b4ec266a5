/* job_program.h: the program of one of our own clients, parsed once for all of its reads. */
#pragma once

#include "worker/engine/program_store.h"
#include "worker/read/shard_reader.h"

/* Holds the call's program in the store under *key, which the caller releases, and sets the
 * request's `program`, `transforms` and `map`. STATUS_NOT_FOUND if the store lacks it, and so does
 * the call. `bytes_max` bounds its tensors. */
MUST_USE enum status job_program_hold(struct program_store *store,
                                      const Millrace__ReadRequest *call, size_t bytes_max,
                                      struct program_key *key, struct read_request *request,
                                      struct error *err);
