#include "worker/read/restarts.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/list.h"
#include "common/base/minmax.h"

/* Every point is charged at least this, which keeps the list short enough to search. */
enum {
    LEAST_CHARGE_BYTES = 32 << 10
};

struct entry {
    struct list link;
    struct restart restart;
    uint64_t bytes;
};

struct restarts {
    pthread_mutex_t lock;
    struct list entries;
    uint64_t bytes, bytes_max;
};

struct restarts *restarts_create(uint64_t bytes_max)
{
    struct restarts *restarts = ALLOC(struct restarts);
    pthread_mutex_init(&restarts->lock, NULL);
    list_init(&restarts->entries);
    restarts->bytes_max = bytes_max;
    return restarts;
}

static struct restart remove_entry(struct restarts *restarts, struct entry *entry)
{
    struct restart restart = entry->restart;
    restarts->bytes -= entry->bytes;
    list_remove(&entry->link);
    free(entry);
    return restart;
}

static void trim(struct restarts *restarts, uint64_t bytes_max)
{
    LIST_EACH (link, &restarts->entries) {
        if (restarts->bytes <= bytes_max)
            break;
        record_mark_destroy(remove_entry(restarts, LIST_ITEM(link, struct entry, link)).mark);
    }
}

void restarts_destroy(struct restarts *restarts)
{
    if (!restarts)
        return;
    trim(restarts, 0);
    pthread_mutex_destroy(&restarts->lock);
    free(restarts);
}

static struct entry *find_last(const struct restarts *restarts, struct shard_id shard,
                               uint64_t least, uint64_t most)
{
    struct entry *best = NULL;
    LIST_EACH (link, &restarts->entries) {
        struct entry *entry = LIST_ITEM(link, struct entry, link);
        if (entry->restart.record >= least && entry->restart.record <= most &&
            shard_id_compare(entry->restart.shard, shard) == 0) {
            best = entry;
            least = entry->restart.record;
        }
    }
    return best;
}

void restarts_put(struct restarts *restarts, const struct restart *restart)
{
    struct entry *entry = ALLOC(struct entry);
    entry->restart = *restart;
    entry->bytes = max_u64(record_mark_bytes(restart->mark), LEAST_CHARGE_BYTES);
    list_init(&entry->link);

    pthread_mutex_lock(&restarts->lock);
    struct entry *twin = find_last(restarts, restart->shard, restart->record, restart->record);
    if (twin)
        record_mark_destroy(remove_entry(restarts, twin).mark);
    trim(restarts, restarts->bytes_max - min_u64(entry->bytes, restarts->bytes_max));
    list_move_last(&restarts->entries, &entry->link);
    restarts->bytes += entry->bytes;
    pthread_mutex_unlock(&restarts->lock);
}

bool restarts_take(struct restarts *restarts, struct shard_id shard, uint64_t least, uint64_t most,
                   struct restart *out)
{
    pthread_mutex_lock(&restarts->lock);
    struct entry *best = find_last(restarts, shard, least, most);
    bool found = best != NULL;
    if (found)
        *out = remove_entry(restarts, best);
    pthread_mutex_unlock(&restarts->lock);
    return found;
}
