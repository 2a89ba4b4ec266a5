#include "worker/read/tables.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/lru.h"

struct kept {
    struct shard_id shard; /* first, so that a bare id serves as a key */
    struct table *table;
    struct lru_entry entry;
};

struct tables {
    pthread_mutex_t lock;
    struct lru lru;
};

static int compare(const void *left, const void *right)
{
    return shard_id_compare(*(const struct shard_id *)left, *(const struct shard_id *)right);
}

static void kept_free(void *item)
{
    table_close(((struct kept *)item)->table);
    free(item);
}

struct tables *tables_create(uint64_t bytes_max)
{
    struct tables *tables = ALLOC(struct tables);
    pthread_mutex_init(&tables->lock, NULL);
    LRU_INIT(tables->lru, struct kept, compare, kept_free, bytes_max);
    return tables;
}

void tables_destroy(struct tables *tables)
{
    if (!tables)
        return;
    lru_clear(&tables->lru);
    pthread_mutex_destroy(&tables->lock);
    free(tables);
}

struct table *tables_take(struct tables *tables, struct shard_id shard)
{
    pthread_mutex_lock(&tables->lock);
    struct kept *kept = lru_peek(&tables->lru, &shard);
    struct table *table = kept ? kept->table : NULL;
    if (kept)
        lru_remove(&tables->lru, kept);
    free(kept);
    pthread_mutex_unlock(&tables->lock);
    return table;
}

void tables_put(struct tables *tables, struct shard_id shard, struct table *table)
{
    struct kept *kept = ALLOC(struct kept);
    *kept = (struct kept){.shard = shard, .table = table};
    pthread_mutex_lock(&tables->lock);
    lru_put(&tables->lru, kept, table_memory(table));
    pthread_mutex_unlock(&tables->lock);
}
