#include "dispatcher/core/leases.h"

#include "common/base/alloc.h"
#include "common/base/compare.h"

#define NOBODY UINT32_MAX

struct assignment {
    uint32_t worker_count;
    size_t *loads;
    uint32_t *last_shard; /* so that no worker gets two lanes of one shard */
    uint32_t next;
    size_t least_load; /* nobody has less */
};

static void keep_last_holders(struct assignment *assignment, struct leases *leases,
                              struct catalog_file *const *files, uint32_t shard_count,
                              const uint64_t *keys)
{
    size_t total = (size_t)shard_count * leases->lanes;
    size_t share = total / assignment->worker_count, extra = total % assignment->worker_count;
    for (size_t slot = 0; slot < total; slot++)
        leases->holders[slot] = NOBODY;
    /* Lane by lane, so that what is left to assign is spread over the shards. */
    for (size_t i = 0; i < total; i++) {
        size_t shard = i % shard_count, lane = i / shard_count;
        const uint64_t *last_holder =
            lane < files[shard]->last_holder_count
                ? bsearch(&files[shard]->last_holders[lane], keys, assignment->worker_count,
                          sizeof *keys, compare_u64)
                : NULL;
        size_t *load = last_holder ? &assignment->loads[last_holder - keys] : NULL;
        if (!load || *load > share || (*load == share && extra == 0))
            continue;
        extra -= *load == share;
        ++*load;
        leases->holders[shard * leases->lanes + lane] = (uint32_t)(last_holder - keys);
    }
}

/* Goes round the workers for one with the least load that does not hold the shard yet. */
static uint32_t least_loaded(struct assignment *assignment, uint32_t shard)
{
    for (size_t accepted = assignment->least_load;; accepted++) {
        bool any_so_light = false;
        for (uint32_t tried = 0; tried < assignment->worker_count; tried++) {
            uint32_t worker = assignment->next;
            assignment->next = (worker + 1) % assignment->worker_count;
            if (assignment->loads[worker] > accepted)
                continue;
            any_so_light = true;
            if (assignment->last_shard[worker] != shard) {
                assignment->loads[worker]++;
                return worker;
            }
        }
        if (!any_so_light)
            assignment->least_load = accepted + 1;
    }
}

static void fill_lanes(struct assignment *assignment, uint32_t shard, uint32_t *holders,
                       uint32_t lanes)
{
    for (uint32_t lane = 0; lane < lanes; lane++)
        if (holders[lane] != NOBODY)
            assignment->last_shard[holders[lane]] = shard;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        if (holders[lane] == NOBODY)
            holders[lane] = least_loaded(assignment, shard);
        assignment->last_shard[holders[lane]] = shard;
    }
}

struct leases leases_assign(struct catalog_file *const *files, uint32_t shard_count,
                            uint32_t open_shards, const uint64_t *worker_keys,
                            uint32_t worker_count)
{
    if (worker_count == 0)
        return (struct leases){0};
    /* Rounded down: each holder inflates the whole shard, so a spare worker is better left idle
     * than made the reason for every shard to be inflated twice. */
    struct leases leases = {.lanes = worker_count > open_shards ? worker_count / open_shards : 1};
    leases.holders = ALLOC_ARRAY(uint32_t, (size_t)shard_count * leases.lanes);
    struct assignment assignment = {.worker_count = worker_count,
                                    .loads = ALLOC_ARRAY(size_t, worker_count),
                                    .last_shard = ALLOC_ARRAY(uint32_t, worker_count)};
    for (uint32_t worker = 0; worker < worker_count; worker++)
        assignment.last_shard[worker] = NOBODY;

    keep_last_holders(&assignment, &leases, files, shard_count, worker_keys);
    for (uint32_t shard = 0; shard < shard_count; shard++) {
        uint32_t *holders = &leases.holders[(size_t)shard * leases.lanes];
        struct catalog_file *file = files[shard];
        fill_lanes(&assignment, shard, holders, leases.lanes);
        file->last_holders =
            alloc_resize(file->last_holders, leases.lanes, sizeof *file->last_holders);
        for (file->last_holder_count = 0; file->last_holder_count < leases.lanes;
             file->last_holder_count++)
            file->last_holders[file->last_holder_count] =
                worker_keys[holders[file->last_holder_count]];
    }
    free(assignment.loads);
    free(assignment.last_shard);
    return leases;
}
