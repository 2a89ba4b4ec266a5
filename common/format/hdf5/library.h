/* library.h: asks libhdf5 about a file. Any number of threads may; calls block.
 *
 * The library runs in child processes, of the program millrace-hdf5. It trusts what it reads, so a
 * damaged file can crash it or send it round in circles, and it serves one thread at a time. A
 * child opens no file: it asks for the bytes that it needs, so data roots and stores apply as ever.
 *
 * Errors are as in stored_column.h. */
#pragma once

#include "common/format/hdf5/dataset.h"
#include "common/storage/file.h"

/* By name, those with a refusal included. The caller frees them. */
MUST_USE enum status hdf5_list(struct file *file, struct hdf5_dataset **datasets, size_t *count,
                               struct error *err);

/* Adds the paths of the other files that its datasets are views of. */
MUST_USE enum status hdf5_list_sources(struct file *file, struct string_list *sources,
                                       struct error *err);

/* The caller frees *chunks, which is NULL unless the access is HDF5_CHUNKED. *found is false if no
 * dataset has that name. The files that a virtual dataset is a view of are added to *sources,
 * unless that is NULL. */
MUST_USE enum status hdf5_locate(struct file *file, const char *name, bool *found,
                                 struct hdf5_dataset *dataset, struct hdf5_chunk **chunks,
                                 struct string_list *sources, struct error *err);

/* Sets *out to the rows' values, of the dataset's type. If rows vary, each has its size before it,
 * for stored_take_sized. */
MUST_USE enum status hdf5_decode(struct file *file, const struct hdf5_dataset *dataset,
                                 uint64_t first_row, uint64_t rows, struct bytes *out,
                                 struct error *err);
