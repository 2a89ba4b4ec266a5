/* length_store.h: the catalog's lengths on disk, as STATE_DIR/lengths. Calls block.
 *
 * Version 2, in varints unless said: the 4 bytes "MRLN"; version; for each file its size, time in
 * nanoseconds, change time, inode, records, path length and path; and 8 bytes, the little-endian
 * XXH64 of all before them.
 * Version 1 lacks the change time and the inode. Its lengths hold for files that have not changed
 * since it was written. */
#pragma once

#include "common/base/bytes.h"
#include "dispatcher/core/catalog.h"

void length_store_encode(const struct catalog *catalog, struct bytes *out);
MUST_USE enum status length_store_save(const char *state_dir, struct span encoded,
                                       struct error *err);
/* Having no such file is no error. */
MUST_USE enum status length_store_load(const char *state_dir, struct catalog *catalog,
                                       struct error *err);
