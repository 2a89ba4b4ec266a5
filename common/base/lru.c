#include "common/base/lru.h"

#include <search.h>

#include "common/base/error.h"
#include "common/base/minmax.h"

static struct lru_entry *entry_of(const struct lru *lru, const void *item)
{
    return (void *)((char *)item + lru->entry_offset);
}

static void *item_of(const struct lru *lru, const struct list *link)
{
    return link == &lru->by_age ? NULL : (char *)link - lru->entry_offset;
}

void lru_clear(struct lru *lru)
{
    tdestroy(lru->tree, lru->destroy);
    lru->tree = NULL;
    lru->weight = lru->count = 0;
    list_init(&lru->by_age);
    list_init(&lru->pinned);
}

void *lru_search(const struct lru *lru, const void *key, int (*compare)(const void *, const void *))
{
    void *const *node = tfind(key, &lru->tree, compare);
    return node ? *node : NULL;
}

void *lru_peek(const struct lru *lru, const void *key)
{
    return lru_search(lru, key, lru->compare);
}

void *lru_get(struct lru *lru, const void *key)
{
    void *item = lru_peek(lru, key);
    if (item)
        lru_touch(lru, item);
    return item;
}

void lru_touch(struct lru *lru, void *item)
{
    struct lru_entry *entry = entry_of(lru, item);
    list_move_last(entry->pins ? &lru->pinned : &lru->by_age, &entry->link);
}

void lru_add(struct lru *lru, void *item, uint64_t weight)
{
    void **node;
    while ((node = tsearch(item, &lru->tree, lru->compare)) && *node != item)
        lru_evict(lru, *node);
    ASSERT(node);
    *entry_of(lru, item) = (struct lru_entry){.weight = weight};
    list_init(&entry_of(lru, item)->link);
    lru_touch(lru, item);
    lru->weight += weight;
    lru->count++;
}

void lru_put(struct lru *lru, void *item, uint64_t weight)
{
    lru_add(lru, item, weight);
    lru_trim(lru, max_u64(lru->budget, weight));
}

void lru_reweigh(struct lru *lru, void *item, uint64_t weight)
{
    struct lru_entry *entry = entry_of(lru, item);
    lru->weight += entry->pins ? 0 : weight - entry->weight;
    entry->weight = weight;
}

void lru_remove(struct lru *lru, void *item)
{
    struct lru_entry *entry = entry_of(lru, item);
    ASSERT(entry->pins == 0);
    tdelete(item, &lru->tree, lru->compare);
    list_remove(&entry->link);
    lru->weight -= entry->weight;
    lru->count--;
}

void lru_evict(struct lru *lru, void *item)
{
    lru_remove(lru, item);
    lru->destroy(item);
}

void lru_trim(struct lru *lru, uint64_t weight_max)
{
    while (lru->weight > weight_max)
        lru_evict(lru, lru_oldest(lru));
}

void lru_pin(struct lru *lru, void *item)
{
    struct lru_entry *entry = entry_of(lru, item);
    if (entry->pins++ == 0)
        lru->weight -= entry->weight;
    lru_touch(lru, item);
}

void lru_unpin(struct lru *lru, void *item)
{
    struct lru_entry *entry = entry_of(lru, item);
    if (--entry->pins > 0)
        return;
    lru->weight += entry->weight;
    lru_touch(lru, item);
    lru_trim(lru, lru->budget);
}

void *lru_newer(const struct lru *lru, const void *item)
{
    return item_of(lru, item ? entry_of(lru, item)->link.next : lru->by_age.next);
}

void *lru_older(const struct lru *lru, const void *item)
{
    return item_of(lru, item ? entry_of(lru, item)->link.previous : lru->by_age.previous);
}

void lru_each(const struct lru *lru, void (*visit)(void *context, void *item), void *context)
{
    LIST_EACH (link, &lru->by_age)
        visit(context, item_of(lru, link));
    LIST_EACH (link, &lru->pinned)
        visit(context, item_of(lru, link));
}
