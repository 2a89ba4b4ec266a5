/* read_ahead.h: remote files in chunks, fetched several at once ahead of where each is being read.
 * The chunks are the process's, under one budget, so they outlast the opening of a file. */
#pragma once

#include "common/storage/remote/store.h"

enum {
    READ_AHEAD_MB = 192 /* the budget, unless another is set */
};

struct remote_file {
    char *url;
    struct store_object object;
    uint64_t identity; /* differs between files, and between versions of one */
    bool fetch_twice;  /* each chunk, until two fetches in a row agree */
};

/* Before any reading. */
void read_ahead_set_budget(size_t bytes);

/* The range lies inside the file. */
MUST_USE enum status read_ahead_read(const struct remote_file *file, uint64_t offset, void *buffer,
                                     size_t size, struct error *err);

/* False if some of the range is still on its way at the deadline, or only now has been sent for:
 * the caller can then set other files going too. */
bool read_ahead_await(const struct remote_file *file, uint64_t offset, uint64_t size,
                      int64_t deadline_ms);

/* Drops the file's chunks that have arrived, and its failures. */
void read_ahead_forget(const struct remote_file *file);
/* Fails while the store keeps failing to send one of them; see known_objects_judge. */
MUST_USE enum status read_ahead_check(const struct remote_file *file, struct error *err);
