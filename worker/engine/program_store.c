#include "worker/engine/program_store.h"

#include <pthread.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/lru.h"
#include "common/base/minmax.h"

enum {
    /* Of those that nobody holds, it keeps 256 small ones, and four of any size. */
    SPARE_MB_MAX = 256,
    WEIGHT_MB_MAX = SPARE_MB_MAX / 4,
    IDLE_MS_MAX = 600000,
};

struct kept {
    struct program_key key;
    void *parsed;
    struct lru_entry entry;
    int64_t released_ms;
};

struct program_store {
    pthread_mutex_t lock;
    struct lru all;
};

static int compare_keys(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct program_key));
}

static void kept_free(void *item)
{
    struct kept *kept = item;
    kept->key.destroy(kept->parsed);
    free(kept);
}

struct program_store *program_store_create(void)
{
    struct program_store *store = ALLOC(struct program_store);
    pthread_mutex_init(&store->lock, NULL);
    LRU_INIT(store->all, struct kept, compare_keys, kept_free, SPARE_MB_MAX);
    return store;
}

void program_store_destroy(struct program_store *store)
{
    lru_clear(&store->all);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

void *program_store_hold(struct program_store *store, struct program_key key, void *offered,
                         size_t bytes)
{
    pthread_mutex_lock(&store->lock);
    struct kept *kept = lru_peek(&store->all, &key);
    if (!kept && offered) {
        kept = ALLOC(struct kept);
        *kept = (struct kept){.key = key, .parsed = offered};
        lru_add(&store->all, kept, min_u64(1 + (bytes >> 20), WEIGHT_MB_MAX));
    } else if (offered) {
        key.destroy(offered);
    }
    if (kept)
        lru_pin(&store->all, kept);
    pthread_mutex_unlock(&store->lock);
    return kept ? kept->parsed : NULL;
}

void program_store_release(struct program_store *store, struct program_key key)
{
    pthread_mutex_lock(&store->lock);
    struct kept *kept = lru_peek(&store->all, &key);
    kept->released_ms = clock_now_ms();
    lru_unpin(&store->all, kept);
    pthread_mutex_unlock(&store->lock);
}

void program_store_tick(struct program_store *store)
{
    int64_t before_ms = clock_now_ms() - IDLE_MS_MAX;
    pthread_mutex_lock(&store->lock);
    for (struct kept *kept; (kept = lru_oldest(&store->all)) && kept->released_ms <= before_ms;)
        lru_evict(&store->all, kept);
    pthread_mutex_unlock(&store->lock);
}
