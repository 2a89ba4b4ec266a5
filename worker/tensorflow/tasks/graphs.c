#include "worker/tensorflow/tasks/graphs.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/list.h"

enum {
    SPARE_MAX = 4
};

struct kept {
    struct list link;
    uint64_t digest;
    struct graph *graph;
    size_t holders;
    int64_t released_ms;
};

struct graphs {
    pthread_mutex_t lock;
    struct list all; /* the last released last */
};

struct graphs *graphs_create(void)
{
    struct graphs *graphs = ALLOC(struct graphs);
    pthread_mutex_init(&graphs->lock, NULL);
    list_init(&graphs->all);
    return graphs;
}

void graphs_destroy(struct graphs *graphs)
{
    graphs_expire(graphs, INT64_MAX);
    pthread_mutex_destroy(&graphs->lock);
    free(graphs);
}

const struct graph *graphs_find(struct graphs *graphs, uint64_t digest)
{
    const struct graph *found = NULL;
    pthread_mutex_lock(&graphs->lock);
    LIST_EACH (link, &graphs->all) {
        struct kept *kept = LIST_ITEM(link, struct kept, link);
        if (!found && kept->digest == digest) {
            kept->holders++;
            found = kept->graph;
        }
    }
    pthread_mutex_unlock(&graphs->lock);
    return found;
}

const struct graph *graphs_add(struct graphs *graphs, uint64_t digest, struct graph *graph)
{
    struct kept *kept = ALLOC(struct kept);
    *kept = (struct kept){.digest = digest, .graph = graph, .holders = 1};
    list_init(&kept->link);
    pthread_mutex_lock(&graphs->lock);
    list_move_last(&graphs->all, &kept->link);
    pthread_mutex_unlock(&graphs->lock);
    return graph;
}

void graphs_release(struct graphs *graphs, const struct graph *graph)
{
    pthread_mutex_lock(&graphs->lock);
    LIST_EACH (link, &graphs->all) {
        struct kept *kept = LIST_ITEM(link, struct kept, link);
        if (kept->graph == graph) {
            kept->holders--;
            kept->released_ms = clock_now_ms();
            list_move_last(&graphs->all, link);
            break;
        }
    }
    pthread_mutex_unlock(&graphs->lock);
    graphs_expire(graphs, INT64_MIN);
}

void graphs_expire(struct graphs *graphs, int64_t before_ms)
{
    size_t spare = 0;
    pthread_mutex_lock(&graphs->lock);
    for (struct list *link = graphs->all.previous, *earlier; link != &graphs->all; link = earlier) {
        struct kept *kept = LIST_ITEM(link, struct kept, link);
        earlier = link->previous;
        if (kept->holders == 0 && (++spare > SPARE_MAX || kept->released_ms <= before_ms)) {
            list_remove(link);
            graph_destroy(kept->graph);
            free(kept);
        }
    }
    pthread_mutex_unlock(&graphs->lock);
}
