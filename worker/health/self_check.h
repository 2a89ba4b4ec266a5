/* self_check.h: finds out whether a failure to read a file is this worker's own, which it is if the
 * dispatcher can read the file. If so the worker says that it is set aside, and why, until it can
 * read the file too. It has a thread, and follows one file at a time. */
#pragma once

#include "worker/health/heartbeat.h"
#include "worker/read/shard_reader.h"

struct self_check;

/* Borrows both. */
struct self_check *self_check_start(struct shard_reader *reader, struct heartbeat *heartbeat);
void self_check_stop(struct self_check *check);

/* From any thread. Does not block. `check` may be NULL. */
void self_check_note_failure(struct self_check *check, const struct manifest_file *file,
                             uint64_t offset, const struct error *cause);
