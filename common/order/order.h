/* order.h: which record comes next. Pure: no I/O, no clock.
 *
 * An epoch visits the shards in a seeded order, cycle_length of them open at once, taking a record
 * from each in turn. A shard that has run out hands its turn to the next unopened one. Within a
 * shard, records are permuted inside consecutive windows of buffer_size / open shards.
 *
 * A walk needs a window's length only on reaching it, and stops where that is not known yet.
 * What is known when never changes the order. Stored positions depend on the order, so any change
 * to it is a new ORDER_VERSION, beside the old one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

enum {
    ORDER_VERSION = 1,
    ORDER_BUFFER_SIZE_MAX = 1 << 28,
    ORDER_CYCLE_LENGTH_MAX = 1 << 16,
};

struct order_settings {
    bool shuffle; /* false: the shards one after another, each from first to last */
    uint64_t seed;
    uint32_t buffer_size, cycle_length;
};

struct shard_length {
    uint64_t records; /* at least this many */
    bool exact;
};

/* Asked what is known of a shard when a walk needs to know if it has `wanted` records. */
struct order_lengths {
    struct shard_length (*get)(void *context, uint32_t shard, uint64_t wanted);
    void *context;
};

struct record_address {
    uint32_t shard;
    uint64_t record;
};

/* An open shard: its place in the epoch's visits, and how many records it has given. */
struct order_cursor {
    uint32_t visit;
    uint64_t taken;
};

/* Everything that a walk carries from one record to the next. */
struct order_state {
    uint64_t epoch, consumed;
    uint32_t next_visit;
    uint32_t open, turn;
    struct order_cursor *cursors; /* `open` of them */
};

enum order_stop {
    ORDER_DONE,
    ORDER_BLOCKED, /* on the length last asked for */
    ORDER_END_OF_EPOCH,
};

struct order;

MUST_USE enum status order_settings_check(const struct order_settings *settings, struct error *err);
/* How many shards are open at the start of an epoch, and the records in a full window. */
uint32_t order_open_shards(const struct order_settings *settings, uint32_t shard_count);
uint32_t order_window(const struct order_settings *settings, uint32_t shard_count);

/* A walk that stands at the start of epoch 0. */
struct order *order_create(const struct order_settings *settings, uint32_t shard_count);
void order_destroy(struct order *order);

void order_start_epoch(struct order *order, uint64_t epoch);
const struct order_state *order_state(const struct order *order);
/* False, changing nothing, if no walk over these shards could be in that state. */
MUST_USE bool order_restore(struct order *order, const struct order_state *state);
uint32_t order_shard_of_visit(const struct order *order, uint32_t visit);

/* Both move on by `count` records, or as far as they can; the state's `consumed` says how far.
 * Skipping costs time for each window's length asked, not for each record. */
enum order_stop order_take(struct order *order, const struct order_lengths *lengths, uint64_t count,
                           struct record_address *addresses);
enum order_stop order_skip(struct order *order, const struct order_lengths *lengths,
                           uint64_t count);

/* A rank's part of a step of `records`: an even share, in order. */
struct order_share {
    uint64_t first;
    uint32_t count;
};

struct order_share order_share(uint64_t records, uint32_t rank, uint32_t world_size);
