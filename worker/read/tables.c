#include "worker/read/tables.h"

#include <pthread.h>
#include <search.h>

#include "common/base/alloc.h"
#include "common/base/list.h"

struct kept {
    struct shard_id shard; /* first, so that a bare id serves as a key */
    struct table *table;
    size_t bytes;
    struct list link;
};

struct tables {
    pthread_mutex_t lock;
    void *tree;
    struct list by_age;
    uint64_t bytes, bytes_max;
};

static int compare(const void *left, const void *right)
{
    return shard_id_compare(*(const struct shard_id *)left, *(const struct shard_id *)right);
}

struct tables *tables_create(uint64_t bytes_max)
{
    struct tables *tables = ALLOC(struct tables);
    pthread_mutex_init(&tables->lock, NULL);
    list_init(&tables->by_age);
    tables->bytes_max = bytes_max;
    return tables;
}

static struct table *remove_entry(struct tables *tables, struct kept *kept)
{
    struct table *table = kept->table;
    tdelete(kept, &tables->tree, compare);
    list_remove(&kept->link);
    tables->bytes -= kept->bytes;
    free(kept);
    return table;
}

static void close_oldest(struct tables *tables)
{
    struct list *link = list_take_first(&tables->by_age);
    table_close(remove_entry(tables, LIST_ITEM(link, struct kept, link)));
}

void tables_destroy(struct tables *tables)
{
    if (!tables)
        return;
    while (!list_is_empty(&tables->by_age))
        close_oldest(tables);
    pthread_mutex_destroy(&tables->lock);
    free(tables);
}

struct table *tables_take(struct tables *tables, struct shard_id shard)
{
    pthread_mutex_lock(&tables->lock);
    struct kept *const *node = tfind(&shard, &tables->tree, compare);
    struct table *table = node ? remove_entry(tables, *node) : NULL;
    pthread_mutex_unlock(&tables->lock);
    return table;
}

void tables_put(struct tables *tables, struct shard_id shard, struct table *table)
{
    struct kept *kept = ALLOC(struct kept);
    *kept = (struct kept){.shard = shard, .table = table, .bytes = table_memory(table)};
    list_init(&kept->link);
    pthread_mutex_lock(&tables->lock);
    while (tables->bytes > 0 && tables->bytes + kept->bytes > tables->bytes_max)
        close_oldest(tables);
    struct kept *const *node = tsearch(kept, &tables->tree, compare);
    ASSERT(node && *node == kept);
    list_move_last(&tables->by_age, &kept->link);
    tables->bytes += kept->bytes;
    pthread_mutex_unlock(&tables->lock);
}
