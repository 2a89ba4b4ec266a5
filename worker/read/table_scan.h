/* table_scan.h: scan.h's counterpart for a table, whose length is known from the start and
 * whose blocks can be read in any order. The caller holds the shard's claim. */
#pragma once

#include "worker/read/scan.h"

/* Sets the scan's table and `reached`, or for a damaged file that is tolerated its truncation.
 * *opened says that no table had been kept. */
MUST_USE enum status table_scan_open(struct scan *scan, bool *opened, struct error *err);

/* Reads and stores the block that has `record`, which the caller releases. *held is NULL if a store
 * has yet to send it. */
MUST_USE enum status table_scan_block(struct scan *scan, uint64_t record, int64_t deadline_ms,
                                      const struct block **held, struct error *err);
