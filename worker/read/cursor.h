/* cursor.h: reads one open file of a stream format from its first record to its last, through the
 * shard reader's cache if that would keep it. One thread at a time; calls block. */
#pragma once

#include "common/format/format.h"
#include "worker/read/shard_reader.h"

struct cursor;

/* Takes over the file, which is from file_open. `job` is whose blocks they are, to the cache.
 * Close *out even on failure. */
MUST_USE enum status cursor_open(struct shard_reader *reader, struct file *file,
                                 const struct format_options *format, uint64_t job,
                                 struct cursor **out, struct error *err);
void cursor_close(struct cursor *cursor);

/* Sets *payload, which holds until the next call, or else *end. If its data is NULL without that,
 * time ran out: come again. An error comes after the records before it, and is the last call. */
MUST_USE enum status cursor_next(struct cursor *cursor, struct span *payload, bool *end,
                                 struct error *err);
