#include "client/core/dispute.h"

#include "common/base/alloc.h"
#include "common/base/minmax.h"

enum {
    ROUND_PAUSE_MS = 250,
    /* A job that has never been served is more likely set up wrongly, and somebody is watching. */
    BRIEF_GRACE_MS = 2000,
    GRACE_MS = 15000,
    /* Workers read only what they know to be the job's bytes, and each must inflate up to the
     * damage, so not all are asked. */
    DAMAGE_QUORUM = 3,
};

struct dispute {
    struct string_list workers; /* in this round */
    size_t damage_count;        /* among them */
    int64_t first_ms, round_ms, last_ms, grace_ms;
    struct error cause;
};

bool dispute_blames_worker(enum status status)
{
    return status != STATUS_BAD_DATA && status != STATUS_INVALID && status != STATUS_LIMIT;
}

/* For how long the cause may last and still pass. */
static int64_t grace_ms(enum status status, bool job_was_served)
{
    switch (status) {
    case STATUS_IO:
        return GRACE_MS;
    case STATUS_NOT_FOUND:
    case STATUS_DENIED:
        return job_was_served ? GRACE_MS : BRIEF_GRACE_MS;
    case STATUS_CHANGED:
        return BRIEF_GRACE_MS;
    default:
        return 0;
    }
}

void dispute_add_refusal(struct dispute **dispute, const char *worker, const struct error *cause,
                         bool job_was_served, int64_t now_ms)
{
    struct dispute *all = *dispute;
    if (!all) {
        all = *dispute = ALLOC(struct dispute);
        all->first_ms = all->round_ms = now_ms;
    }
    bool is_damage = cause->status == STATUS_BAD_DATA;
    if (all->workers.count == 0 || (is_damage && all->damage_count == 0)) {
        all->cause = *cause;
        error_append(&all->cause, " (worker %s)", worker);
    }
    string_list_add(&all->workers, worker);
    all->damage_count += is_damage;
    all->grace_ms = max_i64(all->grace_ms, grace_ms(cause->status, job_was_served));
    all->last_ms = now_ms;
}

void dispute_clear(struct dispute **dispute)
{
    if (*dispute)
        string_list_free(&(*dispute)->workers);
    free(*dispute);
    *dispute = NULL;
}

static bool is_settled(const struct dispute *dispute, const struct routes *routes)
{
    int64_t lasted_ms = dispute->round_ms - dispute->first_ms;
    if (dispute->damage_count >= DAMAGE_QUORUM)
        return true;
    if (dispute->damage_count > 0 && lasted_ms >= GRACE_MS) /* the others are out of reach */
        return true;
    return lasted_ms >= dispute->grace_ms && routes_are_all_among(routes, &dispute->workers);
}

struct route_worker *dispute_choose(struct dispute *dispute, const struct routes *routes,
                                    uint32_t shard, uint32_t lane, int64_t now_ms, bool *agreed)
{
    struct route_worker *next = routes_choose(routes, shard, lane, &dispute->workers, now_ms);
    bool has_witness = next && routes_is_well(next, now_ms);
    *agreed =
        (!has_witness || dispute->damage_count >= DAMAGE_QUORUM) && is_settled(dispute, routes);
    if (*agreed)
        return NULL;
    if (has_witness || now_ms - dispute->last_ms < ROUND_PAUSE_MS)
        return next;
    string_list_free(&dispute->workers);
    dispute->damage_count = 0;
    dispute->round_ms = now_ms;
    return routes_choose(routes, shard, lane, NULL, now_ms);
}

void dispute_describe(const struct dispute *dispute, struct error *out)
{
    *out = dispute->cause;
    if (dispute->workers.count > 1)
        error_append(out, "; %zu workers were asked", dispute->workers.count);
    if (out->status == STATUS_IO) /* to the caller, it is one more file that cannot be read */
        out->status = STATUS_BAD_DATA;
}
