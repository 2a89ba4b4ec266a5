#include "common/net/access_log.h"

#include <pthread.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/lru.h"

enum {
    PERIOD_MINUTES = 10,
    LINES_PER_CALLER = 100,
    TALLIES = 1 << 14,
};

/* How often something has happened in its period. When there are too many, the oldest is forgotten,
 * which costs a line too many and never one too few. */
struct tally {
    uint64_t key, count;
    int64_t until_ms;
    struct lru_entry entry;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct lru tallies = LRU_OF(tallies, struct tally, compare_u64, free, TALLIES);

static uint64_t count_one(uint64_t key)
{
    int64_t now_ms = clock_now_ms();
    pthread_mutex_lock(&lock);
    struct tally *tally = lru_get(&tallies, &key);
    if (!tally || now_ms >= tally->until_ms) {
        tally = ALLOC(struct tally);
        *tally = (struct tally){key, .until_ms = now_ms + (int64_t)PERIOD_MINUTES * 60000};
        lru_put(&tallies, tally, 1);
    }
    uint64_t count = ++tally->count;
    pthread_mutex_unlock(&lock);
    return count;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* Repeats are told by connection first, since naming a caller takes system calls. */
static void note(const struct caller *caller, enum log_level level, const char *verb,
                 const char *text, size_t key_length)
{
    uint64_t event = XXH3_64bits_withSeed(text, key_length, hash_text(verb, 0));
    if (count_one(hash_text(caller->host, event + 1 + (uint64_t)caller->port)) > 1)
        return;
    char name[CALLER_NAME_BYTES];
    caller_name(caller, name);
    if (count_one(hash_text(name, event)) > 1)
        return;
    uint64_t lines = count_one(hash_text(name, level));
    if (lines <= LINES_PER_CALLER)
        log_write(level, "%s %s %s", name, verb, text);
    else if (lines == LINES_PER_CALLER + 1)
        log_write(level, "%s %s more, which goes unlogged for up to %d minutes", name, verb,
                  PERIOD_MINUTES);
}

void access_log_opened(const struct caller *caller, const char *data)
{
    note(caller, LOG_LEVEL_INFO, "opened", data, strlen(data));
}

void access_log_opened_file(const struct caller *caller, const char *path)
{
    const char *slash = strrchr(path, '/');
    note(caller, LOG_LEVEL_INFO, "opened", path, slash ? (size_t)(slash - path) + 1 : 0);
}

void access_log_refused(const struct caller *caller, const char *why)
{
    note(caller, LOG_LEVEL_WARNING, "was refused", why, strlen(why));
}
