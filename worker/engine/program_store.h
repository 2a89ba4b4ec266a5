/* program_store.h: what a worker has parsed, by the digest of its bytes: the programs of our own
 * clients, and TensorFlow's graphs. It keeps those in use, and some others for the next read or
 * epoch. Thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct program_key {
    uint64_t digest;
    void (*destroy)(void *parsed); /* which also tells the kinds apart */
};

struct program_store;

struct program_store *program_store_create(void);
void program_store_destroy(struct program_store *store);

/* Holds what it returns until program_store_release. With nothing by that key, that is `offered`,
 * which takes so many bytes, or NULL. It takes over `offered` in any case. */
void *program_store_hold(struct program_store *store, struct program_key key, void *offered,
                         size_t bytes);
void program_store_release(struct program_store *store, struct program_key key);

/* Forgets those that nobody has held for some minutes. */
void program_store_tick(struct program_store *store);
