#include "worker/read/resume_points.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/lru.h"
#include "common/base/minmax.h"

enum {
    LEAST_BYTES = 384 /* with its mark, its node of the tree, and what malloc adds to each */
};

struct kept {
    struct resume_point point;
    struct lru_entry entry;
};

struct resume_points {
    pthread_mutex_t lock;
    struct lru of_blocks, others;
};

static uint64_t last_record(const struct resume_point *point)
{
    return point->record + (point->block_rows ? point->block_rows - 1 : 0);
}

/* Those that share a record are equal. */
static int compare(const void *left, const void *right)
{
    const struct resume_point *a = left, *b = right;
    int order = shard_id_compare(a->shard, b->shard);
    return order ? order : (a->record > last_record(b)) - (b->record > last_record(a));
}

static void kept_free(void *item)
{
    record_mark_destroy(((struct kept *)item)->point.mark);
    free(item);
}

struct resume_points *resume_points_create(uint64_t bytes_max)
{
    struct resume_points *points = ALLOC(struct resume_points);
    pthread_mutex_init(&points->lock, NULL);
    LRU_INIT(points->others, struct kept, compare, kept_free, bytes_max);
    LRU_INIT(points->of_blocks, struct kept, compare, kept_free, bytes_max / 2);
    return points;
}

void resume_points_destroy(struct resume_points *points)
{
    if (!points)
        return;
    lru_clear(&points->of_blocks);
    lru_clear(&points->others);
    pthread_mutex_destroy(&points->lock);
    free(points);
}

void resume_points_put(struct resume_points *points, const struct resume_point *point)
{
    struct kept *kept = ALLOC(struct kept);
    kept->point = *point;
    pthread_mutex_lock(&points->lock);
    lru_put(point->block_rows ? &points->of_blocks : &points->others, kept,
            max_u64(record_mark_bytes(point->mark), LEAST_BYTES));
    pthread_mutex_unlock(&points->lock);
}

/* A search finds any point in its range, so the range is narrowed until none is left. */
static struct kept *find_last(const struct lru *lru, struct shard_id shard, uint64_t least,
                              uint64_t most)
{
    struct kept *last = NULL;
    for (struct kept *found; least <= most; least = last_record(&last->point) + 1) {
        uint64_t rows = min_u64(most - least, UINT64_MAX - 1) + 1;
        found = lru_peek(lru, &(struct resume_point){shard, least, .block_rows = rows});
        if (!found)
            break;
        last = found;
    }
    return last;
}

bool resume_points_take(struct resume_points *points, struct shard_id shard, uint64_t least,
                        uint64_t record, struct resume_point *out)
{
    pthread_mutex_lock(&points->lock);
    struct kept *kept = find_last(&points->of_blocks, shard, record, record);
    if (!kept)
        kept = find_last(&points->others, shard, least, record);
    bool found = kept;
    if (found) {
        *out = kept->point;
        lru_remove(out->block_rows ? &points->of_blocks : &points->others, kept);
        free(kept);
    }
    pthread_mutex_unlock(&points->lock);
    return found;
}

bool resume_points_have_block(struct resume_points *points, struct shard_id shard, uint64_t record)
{
    pthread_mutex_lock(&points->lock);
    bool found = find_last(&points->of_blocks, shard, record, record);
    pthread_mutex_unlock(&points->lock);
    return found;
}
