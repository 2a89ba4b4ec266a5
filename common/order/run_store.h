/* run_store.h: the values that the ranks of one run share. The first value given for a key stays.
 * The dispatcher keeps one in memory for each run, and ranks keep one in a file. Pure. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/string_list.h"

/* Why the run has stopped. */
#define RUN_KEY_FAILURE "failure"
/* Some rank has read to the end of an epoch. */
#define RUN_KEY_FINISHED "finished"
/* Starts the keys that say which process is which rank. */
#define RUN_KEY_CLAIM "claim/"

enum {
    RUN_TEXT_BYTES = 4096, /* of a name, a key or a value, with its NUL */
    RUN_PAUSE_MAX_MS = 600000,
};

/* Zeroed, it is empty. */
struct run_store {
    struct string_list entries; /* each is a key, and after its NUL a value */
    void *tree;
    size_t bytes;
};

/* The key's value, which is `value` if it had none. An empty `value` only looks. The result holds
 * until the store is next changed. */
const char *run_store_share(struct run_store *store, const char *key, const char *value);

/* Names come round again, so a rank that finds every earlier process gone, for `idle_ms`, begins a
 * new run. The exception is a rank that the run still lacks, when ranks are run one after another.
 */
void run_store_resume(struct run_store *store, uint32_t rank, int64_t idle_ms);
void run_store_admit(struct run_store *store, uint32_t rank, uint32_t world_size);

void run_store_encode(const struct run_store *store, struct bytes *out);
/* Takes the entries that are whole. */
void run_store_decode(struct run_store *store, struct span encoded);
void run_store_free(struct run_store *store);
