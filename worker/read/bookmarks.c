#include "worker/read/bookmarks.h"

#include <pthread.h>
#include <search.h>

#include "common/base/alloc.h"
#include "common/base/list.h"

enum {
    HELD_BYTES = 384 /* with its mark, its node of the tree, and what malloc adds to each */
};

struct held {
    struct bookmark bookmark; /* first, so that a bookmark is a key */
    struct list link;
};

struct bookmarks {
    pthread_mutex_t lock;
    void *tree;
    struct list by_age;
    uint64_t count, count_max;
};

static uint64_t last_record(const struct bookmark *bookmark)
{
    return bookmark->start.record + (bookmark->rows - 1);
}

/* Those that share a record are equal. */
static int compare(const void *left, const void *right)
{
    const struct bookmark *a = left, *b = right;
    int order = shard_id_compare(a->start.shard, b->start.shard);
    if (order != 0)
        return order;
    return (a->start.record > last_record(b)) - (b->start.record > last_record(a));
}

struct bookmarks *bookmarks_create(uint64_t bytes_max)
{
    struct bookmarks *bookmarks = ALLOC(struct bookmarks);
    pthread_mutex_init(&bookmarks->lock, NULL);
    list_init(&bookmarks->by_age);
    bookmarks->count_max = bytes_max / HELD_BYTES;
    return bookmarks;
}

static struct bookmark remove_held(struct bookmarks *bookmarks, struct held *held)
{
    struct bookmark bookmark = held->bookmark;
    tdelete(held, &bookmarks->tree, compare);
    list_remove(&held->link);
    bookmarks->count--;
    free(held);
    return bookmark;
}

static void trim(struct bookmarks *bookmarks, uint64_t count_max)
{
    LIST_EACH (link, &bookmarks->by_age) {
        if (bookmarks->count <= count_max)
            break;
        struct held *oldest = LIST_ITEM(link, struct held, link);
        record_mark_destroy(remove_held(bookmarks, oldest).start.mark);
    }
}

void bookmarks_destroy(struct bookmarks *bookmarks)
{
    if (!bookmarks)
        return;
    trim(bookmarks, 0);
    pthread_mutex_destroy(&bookmarks->lock);
    free(bookmarks);
}

static struct held *find(struct bookmarks *bookmarks, struct shard_id shard, uint64_t record)
{
    const struct bookmark key = {.start = {.shard = shard, .record = record}, .rows = 1};
    struct held **node = tfind(&key, &bookmarks->tree, compare);
    return node ? *node : NULL;
}

void bookmarks_put(struct bookmarks *bookmarks, const struct bookmark *bookmark)
{
    struct held *held = ALLOC(struct held);
    held->bookmark = *bookmark;
    list_init(&held->link);

    pthread_mutex_lock(&bookmarks->lock);
    for (struct held **twin; (twin = tfind(held, &bookmarks->tree, compare));)
        record_mark_destroy(remove_held(bookmarks, *twin).start.mark);
    const void *node = tsearch(held, &bookmarks->tree, compare);
    ASSERT(node);
    list_move_last(&bookmarks->by_age, &held->link);
    bookmarks->count++;
    trim(bookmarks, bookmarks->count_max);
    pthread_mutex_unlock(&bookmarks->lock);
}

bool bookmarks_take(struct bookmarks *bookmarks, struct shard_id shard, uint64_t record,
                    struct bookmark *out)
{
    pthread_mutex_lock(&bookmarks->lock);
    struct held *held = find(bookmarks, shard, record);
    bool found = held != NULL;
    if (found)
        *out = remove_held(bookmarks, held);
    pthread_mutex_unlock(&bookmarks->lock);
    return found;
}

bool bookmarks_have(struct bookmarks *bookmarks, struct shard_id shard, uint64_t record)
{
    pthread_mutex_lock(&bookmarks->lock);
    bool found = find(bookmarks, shard, record) != NULL;
    pthread_mutex_unlock(&bookmarks->lock);
    return found;
}
