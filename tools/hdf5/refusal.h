/* refusal.h: says why a dataset cannot be read. */
#pragma once

#include "common/base/error.h"
#include "common/format/hdf5/dataset.h"

/* The first refusal stands. */
void refusal_set(struct hdf5_dataset *dataset, enum column_fault fault, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* For the library's latest failure. */
void refusal_from_library(struct hdf5_dataset *dataset);

/* The innermost cause of the library's latest failure. It holds until the next call. */
const char *refusal_library_cause(void);
