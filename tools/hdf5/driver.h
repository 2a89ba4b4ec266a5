/* driver.h: a file driver for libhdf5 that gets its bytes from the parent process. One question is
 * answered at a time. */
#pragma once

#include <hdf5.h>

#include "common/format/hdf5/dataset.h"

/* Negative on failure, as the library's own calls are. */
hid_t driver_open(int channel, uint64_t file_size);

/* Opens a source of a virtual dataset in `file`, where libhdf5 will look for it. On failure,
 * *cause is the parent's reason, if it gave one, and holds until the next call. */
hid_t driver_open_source(hid_t file, const char *name, const char **cause);

/* False if the dataset has no such chunk. It reads none of the chunk's bytes. */
bool driver_find_chunk(hid_t dataset, const hsize_t *origin, struct hdf5_chunk *chunk);
