/* transform_rows.h: runs a job's transforms on the rows that have been gathered for a reply.
 * Results are never kept: any worker makes the same ones again. */
#pragma once

#include "worker/read/shard_reader.h"

/* Takes a result as gather leaves it, and replaces the columns of the fields that have a transform.
 * At the deadline it leaves out the rest of the rows, though never the first. A record that cannot
 * be transformed becomes a bad record if the program tolerates any, and is otherwise an error,
 * which leaves the result as it was. */
MUST_USE enum status transform_rows(const struct read_request *request, int64_t deadline_ms,
                                    struct read_result *result, struct error *err);
