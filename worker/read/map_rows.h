/* map_rows.h: runs a job's map, which makes a reply's columns from all of a record's fields. */
#pragma once

#include "worker/engine/function.h"
#include "worker/read/shard_reader.h"

/* Shared by the job's reads. */
struct row_map {
    const struct function *function;
    size_t bytes_max;  /* of the tensors of one read */
    atomic_int misses; /* of stacked runs, in a row */
};

/* As transform_rows, which comes first. It also leaves out the rows that are too many for a reply.
 */
MUST_USE enum status map_rows(const struct read_request *request, const struct shard_reader *reader,
                              int64_t deadline_ms, struct read_result *result, struct error *err);
