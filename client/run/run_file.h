/* run_file.h: a run's store as a file in the user's cache folder, for ranks that share a host or a
 * home folder. Each process holds a lock on it until it ends, which shows that the run is alive.
 * Calls block. Use one run's file from one thread at a time. */
#pragma once

#include "common/base/error.h"
#include "common/order/run_store.h"

/* The descriptor must stay open for the rest of the process. */
MUST_USE enum status run_file_open(const char *run, int *fd, struct error *err);

/* Keeps other processes out until run_file_end, and loads *store. */
MUST_USE enum status run_file_begin(int fd, uint32_t rank, uint32_t world_size,
                                    struct run_store *store, struct error *err);
/* Saves and frees the store. */
MUST_USE enum status run_file_end(int fd, struct run_store *store, struct error *err);
/* Lets other processes in with nothing saved. `fd` may be -1. */
void run_file_let_go(int fd);
