/* rows.h: the rows of one HDF5 dataset, in any order, read a piece at a time. One thread at a time.
 * It holds no file, so each call is given it. Errors are as in library.h. */
#pragma once

#include "common/format/hdf5/library.h"

struct hdf5_rows;

/* `sources` is as for hdf5_locate. */
MUST_USE enum status hdf5_rows_open(struct file *file, const char *name, uint64_t row_bytes_max,
                                    struct string_list *sources, struct hdf5_rows **out,
                                    struct error *err);
void hdf5_rows_close(struct hdf5_rows *rows);

const struct hdf5_dataset *hdf5_rows_dataset(const struct hdf5_rows *rows);
/* Of a row. Where rows vary, it is a guess that depends on the file alone. */
size_t hdf5_rows_row_bytes(const struct hdf5_rows *rows);
size_t hdf5_rows_memory(const struct hdf5_rows *rows);

/* Points *values at a row as it is stored, until the next call. The caller means to go on up to
 * `end`, so those rows may be read with it. Damage fails only the rows of the chunk that has it. */
MUST_USE enum status hdf5_rows_get(struct hdf5_rows *rows, struct file *file, uint64_t row,
                                   uint64_t end, struct span *values, struct error *err);

/* As file_await, for the start of what that would read. */
bool hdf5_rows_await(const struct hdf5_rows *rows, struct file *file, uint64_t row,
                     int64_t deadline_ms);

/* Frees the piece at hand, unless it has `row`. */
void hdf5_rows_trim(struct hdf5_rows *rows, uint64_t row);
