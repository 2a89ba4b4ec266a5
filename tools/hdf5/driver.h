/* driver.h: a file driver for libhdf5 that gets its bytes from the parent process. One file is open
 * at a time. */
#pragma once

#include <hdf5.h>

#include "common/format/hdf5/dataset.h"

/* Negative on failure, as the library's own calls are. */
hid_t driver_open(int channel, uint64_t file_size);

/* False if the dataset has no such chunk. It reads none of the chunk's bytes. */
bool driver_find_chunk(hid_t dataset, const hsize_t *origin, struct hdf5_chunk *chunk);
