/* file.h: a data file, local or in a store, open for reading at any offset. Calls block. Errors
 * name the path. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/storage/data_roots.h"
#include "common/storage/remote/store.h"

struct file;

/* As of opening. */
struct file_info {
    uint64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns; /* in a store, the same as mtime_ns */
};

/* Refuses anything but a regular file under `roots`. */
MUST_USE enum status file_open(const char *path, const struct data_roots *roots, struct file **out,
                               struct error *err);
/* For a file that is opened again and again. While a store's last word on it agrees with `listed`,
 * that is used. *out is NULL if the store has yet to answer: come again. */
MUST_USE enum status file_reopen(const char *path, const struct data_roots *roots,
                                 struct file_info listed, int64_t deadline_ms, struct file **out,
                                 struct error *err);
void file_close(struct file *file);

const char *file_path(const struct file *file);
struct file_info file_info(const struct file *file);
/* Those that it was opened under, which hold for any file that it refers to. */
const struct data_roots *file_roots(const struct file *file);

/* *got is less than `size` only at the end of the file. */
MUST_USE enum status file_read_at(struct file *file, uint64_t offset, void *buffer, size_t size,
                                  size_t *got, struct error *err);

/* False if reading the range would mean waiting for a store: come again. A local file is always
 * ready. */
bool file_await(struct file *file, uint64_t offset, uint64_t size, int64_t deadline_ms);

/* A hash of the size and of a few kilobytes from the start, middle and end: equal for copies.
 * Stored positions depend on its value. */
MUST_USE enum status file_sample(struct file *file, uint64_t *hash, struct error *err);

/* Refuses anything but a regular file. */
MUST_USE enum status file_info_from_stat(const char *path, const struct stat *found,
                                         struct file_info *info, struct error *err);
struct file_info file_info_from_object(const struct store_object *object);
