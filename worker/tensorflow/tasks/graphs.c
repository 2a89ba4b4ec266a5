#include "worker/tensorflow/tasks/graphs.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/lru.h"

enum {
    SPARE_MAX = 4
};

struct kept {
    uint64_t digest;
    struct graph *graph;
    struct lru_entry entry;
    int64_t released_ms;
};

struct graphs {
    pthread_mutex_t lock;
    struct lru all;
};

static void kept_free(void *item)
{
    graph_destroy(((struct kept *)item)->graph);
    free(item);
}

struct graphs *graphs_create(void)
{
    struct graphs *graphs = ALLOC(struct graphs);
    pthread_mutex_init(&graphs->lock, NULL);
    LRU_INIT(graphs->all, struct kept, lru_compare_u64, kept_free, SPARE_MAX);
    return graphs;
}

void graphs_destroy(struct graphs *graphs)
{
    lru_clear(&graphs->all);
    pthread_mutex_destroy(&graphs->lock);
    free(graphs);
}

const struct graph *graphs_hold(struct graphs *graphs, uint64_t digest, struct graph *offered)
{
    pthread_mutex_lock(&graphs->lock);
    struct kept *kept = lru_peek(&graphs->all, &digest);
    if (!kept && offered) {
        kept = ALLOC(struct kept);
        *kept = (struct kept){.digest = digest, .graph = offered};
        lru_add(&graphs->all, kept, 1);
    } else if (offered) {
        graph_destroy(offered);
    }
    if (kept)
        lru_pin(&graphs->all, kept);
    pthread_mutex_unlock(&graphs->lock);
    return kept ? kept->graph : NULL;
}

void graphs_release(struct graphs *graphs, uint64_t digest)
{
    pthread_mutex_lock(&graphs->lock);
    struct kept *kept = lru_peek(&graphs->all, &digest);
    kept->released_ms = clock_now_ms();
    lru_unpin(&graphs->all, kept);
    pthread_mutex_unlock(&graphs->lock);
}

void graphs_expire(struct graphs *graphs, int64_t before_ms)
{
    pthread_mutex_lock(&graphs->lock);
    for (struct kept *kept; (kept = lru_oldest(&graphs->all)) && kept->released_ms <= before_ms;)
        lru_evict(&graphs->all, kept);
    pthread_mutex_unlock(&graphs->lock);
}
