/* lru.h: a keyed table with a budget, which evicts the least recently used items first.
 *
 * An item is a struct that starts with its key, so that either can be given to `compare`, and has a
 * `struct lru_entry entry`. It weighs what its owner says: its bytes, or 1 to count items.
 * Not thread-safe. */
#pragma once

#include <stdint.h>

#include "common/base/compare.h"
#include "common/base/list.h"

struct lru_entry {
    struct list link;
    uint64_t weight;
    size_t pins;
};

struct lru {
    int (*compare)(const void *, const void *);
    void (*destroy)(void *item);
    size_t entry_offset;
    uint64_t budget;
    uint64_t weight; /* of the items that are not pinned */
    size_t count;    /* of all */
    void *tree;
    struct list by_age, pinned;
};

/* The initializer of `lru`, whose items are of `type`. */
#define LRU_OF(lru, type, compare_items, destroy_item, weight_max)                                 \
    {                                                                                              \
        .compare = (compare_items), .destroy = (destroy_item),                                     \
        .entry_offset = offsetof(type, entry), .budget = (weight_max),                             \
        .by_age = {&(lru).by_age, &(lru).by_age}, .pinned = {&(lru).pinned, &(lru).pinned},        \
    }
#define LRU_INIT(table, ...) ((table) = (struct lru)LRU_OF(table, __VA_ARGS__))

/* Destroys every item, pinned or not. */
void lru_clear(struct lru *lru);

/* Both return the item or NULL. To get it counts as a use. */
void *lru_peek(const struct lru *lru, const void *key);
void *lru_get(struct lru *lru, const void *key);
/* By another comparison, which must agree with the order of the table. */
void *lru_search(const struct lru *lru, const void *key,
                 int (*compare)(const void *, const void *));
void lru_touch(struct lru *lru, void *item);

/* Both take the item over, and evict any that equal it. To put it also evicts others to make room;
 * it stays even if it is over the budget by itself. */
void lru_add(struct lru *lru, void *item, uint64_t weight);
void lru_put(struct lru *lru, void *item, uint64_t weight);
void lru_reweigh(struct lru *lru, void *item, uint64_t weight);

/* Hands an item that is not pinned back to the caller. */
void lru_remove(struct lru *lru, void *item);
void lru_evict(struct lru *lru, void *item);
/* Evicts the oldest until the rest weigh no more than `weight_max`. */
void lru_trim(struct lru *lru, uint64_t weight_max);

/* A pinned item is outside the budget and the order of age. The last unpin may evict it. */
void lru_pin(struct lru *lru, void *item);
void lru_unpin(struct lru *lru, void *item);

/* These walk the items that are not pinned, from NULL at either end to NULL at the other. */
void *lru_newer(const struct lru *lru, const void *item);
void *lru_older(const struct lru *lru, const void *item);

static inline void *lru_oldest(const struct lru *lru)
{
    return lru_newer(lru, NULL);
}

/* Visits every item: the oldest first, the pinned ones last. `visit` may evict its item. */
void lru_each(const struct lru *lru, void (*visit)(void *context, void *item), void *context);
