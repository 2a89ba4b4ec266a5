/* decode.h: has libhdf5 read rows, and lays them out as an HDF5_DECODE answer. */
#pragma once

#include "tools/hdf5/describe.h"

/* For a dataset with no refusal. *out must be zeroed, and the caller frees it in any case.
 * The error gives the cause. */
MUST_USE enum status decode_rows(const struct described *described, uint64_t first_row,
                                 uint64_t rows, struct bytes *out, struct error *err);
