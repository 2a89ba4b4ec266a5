#include "common/storage/remote/s3/credentials.h"

#include <pthread.h>
#include <time.h>

#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/storage/remote/s3/chain.h"

enum {
    /* EC2 has new keys ready five minutes before the old ones expire. */
    RENEW_BEFORE_S = 300,
    /* For keys of unknown life, such as a file's that another program rewrites. */
    LOOK_AGAIN_S = 300,
    PAUSE_MAX_S = 30,
};

/* Times are the wall clock's, as expiry is. */
static struct {
    pthread_mutex_t renewing; /* taken first; needed, with `lock`, to write the rest */
    pthread_mutex_t lock;
    struct keys keys;
    bool known;
    int64_t renew_at_s;
} cache = {.renewing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

/* Near the end it asks ever more often, but not for every request. */
static int64_t pause_s(const struct keys *keys, int64_t now)
{
    return keys->expires_s ? min_i64(PAUSE_MAX_S, (keys->expires_s - now) / 2) : PAUSE_MAX_S;
}

/* The caller holds `renewing`. A failure keeps the old keys. */
static enum status renew(struct error *err)
{
    struct keys fresh = {0};
    enum status st = chain_search(&fresh, err);
    /* A file caught half written, or a silent endpoint, must not change who the process is. */
    if (st == STATUS_OK && cache.keys.id && fresh.source != cache.keys.source) {
        keys_free(&fresh);
        st = error_set(err, STATUS_UNAVAILABLE, "no new credentials came from %s",
                       cache.keys.source);
    }

    int64_t now = time(NULL);
    pthread_mutex_lock(&cache.lock);
    if (st == STATUS_OK) {
        keys_free(&cache.keys);
        cache.keys = fresh;
        cache.known = true;
        cache.renew_at_s = fresh.expires_s ? fresh.expires_s - RENEW_BEFORE_S : now + LOOK_AGAIN_S;
    }
    cache.renew_at_s = max_i64(cache.renew_at_s, now + pause_s(&cache.keys, now));
    pthread_mutex_unlock(&cache.lock);
    return st;
}

enum standing {
    UNUSABLE,
    DUE,
    FRESH
};

static enum standing standing(void)
{
    int64_t now = time(NULL);
    pthread_mutex_lock(&cache.lock);
    bool usable = cache.known && (!cache.keys.expires_s || now < cache.keys.expires_s);
    bool due = now >= cache.renew_at_s;
    pthread_mutex_unlock(&cache.lock);
    return !usable ? UNUSABLE : due ? DUE : FRESH;
}

static enum status renew_if_due(struct error *err)
{
    enum standing before = standing();
    if (before == FRESH || (before == DUE && pthread_mutex_trylock(&cache.renewing) != 0))
        return STATUS_OK;
    if (before == UNUSABLE)
        pthread_mutex_lock(&cache.renewing);
    enum status st = standing() == FRESH ? STATUS_OK : renew(err);
    pthread_mutex_unlock(&cache.renewing);
    if (st == STATUS_OK || st == STATUS_STOPPED || standing() == UNUSABLE)
        return st;
    log_warning("going on with the old AWS credentials: %s", err->message);
    return STATUS_OK;
}

enum status credentials_get(struct keys *out, struct error *err)
{
    enum status st = renew_if_due(err);
    if (st != STATUS_OK)
        return st;
    pthread_mutex_lock(&cache.lock);
    *out = keys_copy(&cache.keys);
    pthread_mutex_unlock(&cache.lock);
    return STATUS_OK;
}

enum status credentials_replace(const struct keys *refused, bool *replaced, struct error *err)
{
    pthread_mutex_lock(&cache.renewing);
    enum status st = keys_equal(refused, &cache.keys) ? renew(err) : STATUS_OK;
    *replaced = !keys_equal(refused, &cache.keys);
    pthread_mutex_unlock(&cache.renewing);
    return st;
}
