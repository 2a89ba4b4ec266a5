#include "worker/read/shards.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/lru.h"
#include "common/base/thread.h"
#include "common/base/unique.h"

struct shard {
    struct shard_id id; /* first, so that a bare id serves as a key */
    struct shards *owner;
    struct lru_entry entry;
    bool claimed;
    struct pass opening_pass;
    uint64_t openings;
    struct shard_facts facts;
    struct copy_proof proof;
    struct source_check sources;
    uint64_t attempt;
    int64_t damaged_ms; /* when that attempt first found damage, or 0 */
};

struct shards {
    pthread_mutex_t lock;
    pthread_cond_t unclaimed;
    struct lru lru;
};

static int compare(const void *left, const void *right)
{
    return shard_id_compare(*(const struct shard_id *)left, *(const struct shard_id *)right);
}

static void shard_free(void *item)
{
    struct shard *shard = item;
    free((char *)shard->facts.truncation);
    copy_proof_free(&shard->proof);
    source_check_free(&shard->sources);
    free(shard);
}

struct shards *shards_create(size_t idle_max)
{
    struct shards *shards = ALLOC(struct shards);
    pthread_mutex_init(&shards->lock, NULL);
    pthread_cond_init(&shards->unclaimed, NULL);
    LRU_INIT(shards->lru, struct shard, compare, shard_free, idle_max);
    return shards;
}

void shards_destroy(struct shards *shards)
{
    if (!shards)
        return;
    lru_clear(&shards->lru);
    pthread_cond_destroy(&shards->unclaimed);
    pthread_mutex_destroy(&shards->lock);
    free(shards);
}

struct shard *shard_open(struct shards *shards, struct shard_id id)
{
    pthread_mutex_lock(&shards->lock);
    struct shard *shard = lru_peek(&shards->lru, &id);
    if (!shard) {
        shard = ALLOC(struct shard);
        shard->id = id;
        shard->owner = shards;
        source_check_init(&shard->sources);
        lru_add(&shards->lru, shard, 1);
    }
    lru_pin(&shards->lru, shard);
    pthread_mutex_unlock(&shards->lock);
    return shard;
}

void shard_close(struct shard *shard)
{
    struct shards *shards = shard->owner;
    pthread_mutex_lock(&shards->lock);
    lru_unpin(&shards->lru, shard);
    pthread_mutex_unlock(&shards->lock);
}

struct shard_facts shard_facts(struct shard *shard)
{
    pthread_mutex_lock(&shard->owner->lock);
    struct shard_facts facts = shard->facts;
    pthread_mutex_unlock(&shard->owner->lock);
    return facts;
}

void shard_note_progress(struct shard *shard, struct shard_length reached, const char *truncation)
{
    struct shard_facts *facts = &shard->facts;
    pthread_mutex_lock(&shard->owner->lock);
    facts->blocks_read++;
    if (reached.exact || reached.records > facts->length.records)
        facts->length = reached;
    if (truncation && !facts->truncation)
        facts->truncation = alloc_string(truncation);
    pthread_mutex_unlock(&shard->owner->lock);
}

void shard_note_format(struct shard *shard, const struct format *format)
{
    pthread_mutex_lock(&shard->owner->lock);
    shard->facts.format = format;
    pthread_mutex_unlock(&shard->owner->lock);
}

uint64_t shard_note_opening(struct shard *shard, struct pass pass)
{
    if (pass.job != shard->opening_pass.job || pass.epoch != shard->opening_pass.epoch)
        shard->openings = 0;
    shard->opening_pass = pass;
    return ++shard->openings;
}

struct copy_proof *shard_copy_proof(struct shard *shard)
{
    return &shard->proof;
}

struct source_check *shard_source_check(struct shard *shard)
{
    return &shard->sources;
}

static void begin_attempt(struct shard *shard)
{
    shard->attempt = unique_id() | 1;
    shard->damaged_ms = 0;
}

uint64_t shard_attempt(struct shard *shard, int64_t reader_started_ms)
{
    pthread_mutex_lock(&shard->owner->lock);
    if (shard->damaged_ms && shard->damaged_ms < reader_started_ms)
        begin_attempt(shard);
    uint64_t attempt = shard->attempt;
    pthread_mutex_unlock(&shard->owner->lock);
    return attempt;
}

void shard_note_damage(struct shard *shard, uint64_t attempt, int64_t now_ms)
{
    pthread_mutex_lock(&shard->owner->lock);
    if (shard->attempt == 0)
        begin_attempt(shard);
    else if (shard->attempt == attempt && !shard->damaged_ms)
        shard->damaged_ms = now_ms;
    pthread_mutex_unlock(&shard->owner->lock);
}

bool shard_claim(struct shard *shard, int64_t deadline_ms)
{
    struct shards *shards = shard->owner;
    pthread_mutex_lock(&shards->lock);
    while (shard->claimed && thread_wait_until(&shards->unclaimed, &shards->lock, deadline_ms))
        continue;
    bool won = !shard->claimed;
    shard->claimed = true;
    pthread_mutex_unlock(&shards->lock);
    return won;
}

void shard_unclaim(struct shard *shard)
{
    pthread_mutex_lock(&shard->owner->lock);
    shard->claimed = false;
    pthread_cond_broadcast(&shard->owner->unclaimed);
    pthread_mutex_unlock(&shard->owner->lock);
}
