#include "client/core/plan.h"

#include <inttypes.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

/* Past any real epoch, with room to add to it. */
#define FAR ((uint64_t)1 << 61)

/* Ranks that start this many steps apart still have each record inflated once. */
enum {
    SKEW_STEPS = 128
};

enum seek {
    SEEK_NONE,
    SEEK_STEP,
    SEEK_PLACE,
};

struct plan {
    struct plan_settings settings;
    uint32_t window;
    uint64_t step_records;

    struct shard_length *lengths;
    struct order_lengths known;
    uint32_t uncounted;
    uint64_t total_bytes, counted_bytes, counted_records;

    /* Four walks of the one order. `known_end` goes as far as the known lengths allow. `planner`
     * follows it, and so never blocks. `length_probe` runs ahead on guessed lengths. `consumed`
     * stands where the caller last asked for a position. */
    struct order *known_end, *planner, *length_probe, *consumed;

    enum seek seek;
    uint64_t seek_to;
    uint64_t first_epoch, *floors;
};

static struct shard_length known_length(void *context, uint32_t shard, uint64_t wanted)
{
    (void)wanted;
    const struct plan *plan = context;
    return plan->lengths[shard];
}

struct plan *plan_create(const struct plan_settings *settings)
{
    const struct position_job *job = &settings->job;
    struct plan *plan = ALLOC(struct plan);
    plan->settings = *settings;
    plan->window = order_window(&job->order, job->shard_count);
    plan->step_records = (uint64_t)settings->batch_size * settings->world_size;
    plan->lengths = ALLOC_ARRAY(struct shard_length, job->shard_count);
    plan->floors = ALLOC_ARRAY(uint64_t, job->shard_count);
    plan->known = (struct order_lengths){known_length, plan};
    plan->uncounted = job->shard_count;
    for (uint32_t i = 0; i < job->shard_count; i++)
        plan->total_bytes += settings->manifest->files[i].info.size;
    plan->known_end = order_create(&job->order, job->shard_count);
    plan->planner = order_create(&job->order, job->shard_count);
    plan->length_probe = order_create(&job->order, job->shard_count);
    plan->consumed = order_create(&job->order, job->shard_count);
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;
    order_destroy(plan->known_end);
    order_destroy(plan->planner);
    order_destroy(plan->length_probe);
    order_destroy(plan->consumed);
    free(plan->lengths);
    free(plan->floors);
    free(plan);
}

enum status plan_learn(struct plan *plan, uint32_t shard, struct shard_length length,
                       struct error *err)
{
    const struct manifest_file *file = &plan->settings.manifest->files[shard];
    struct shard_length *known = &plan->lengths[shard];
    if ((known->exact && length.records > known->records) ||
        (length.exact && length.records < known->records) || length.records >= FAR)
        return error_set(err, STATUS_CHANGED,
                         "%s: the file has changed: it was found to have %" PRIu64
                         " records, and now %" PRIu64,
                         file->path, known->records, length.records);
    if (length.exact && !known->exact) {
        plan->uncounted--;
        plan->counted_bytes += file->info.size;
        plan->counted_records += length.records;
    }
    *known = (struct shard_length){max_u64(known->records, length.records),
                                   known->exact || length.exact};
    return STATUS_OK;
}

struct shard_length plan_length(const struct plan *plan, uint32_t shard)
{
    return plan->lengths[shard];
}

static uint64_t records_in_bytes(const struct plan *plan, uint64_t bytes)
{
    double records = (double)bytes * (double)plan->counted_records / (double)plan->counted_bytes;
    return records < (double)FAR ? (uint64_t)records : FAR;
}

bool plan_total(const struct plan *plan, uint64_t *records)
{
    *records = plan->counted_records;
    if (plan->uncounted > 0 && plan->counted_records > 0 && plan->counted_bytes > 0)
        *records += records_in_bytes(plan, plan->total_bytes - plan->counted_bytes);
    return plan->uncounted == 0;
}

uint64_t plan_floor(const struct plan *plan, uint64_t epoch, uint32_t shard)
{
    return epoch == plan->first_epoch ? plan->floors[shard] : 0;
}

static uint64_t records_of_steps(const struct plan *plan, uint64_t steps)
{
    return steps < FAR / plan->step_records ? steps * plan->step_records : FAR;
}

static void start_epoch(struct plan *plan, uint64_t epoch)
{
    order_start_epoch(plan->known_end, epoch);
    order_start_epoch(plan->planner, epoch);
}

static enum order_stop skip_to(struct plan *plan, struct order *walk, uint64_t place)
{
    return order_skip(walk, &plan->known, place - min_u64(place, order_state(walk)->consumed));
}

/* The planner stands at the start. */
static void note_start(struct plan *plan)
{
    const struct order_state *state = order_state(plan->planner);
    plan->seek = SEEK_NONE;
    plan->first_epoch = state->epoch;
    for (uint32_t i = 0; i < state->open; i++) {
        uint64_t taken = state->cursors[i].taken;
        plan->floors[order_shard_of_visit(plan->planner, state->cursors[i].visit)] =
            plan->settings.job.order.shuffle ? taken - taken % plan->window : taken;
    }
    bool restored = order_restore(plan->consumed, state);
    ASSERT(restored);
}

void plan_start_at_step(struct plan *plan, uint64_t step)
{
    plan->seek = step > 0 ? SEEK_STEP : SEEK_NONE;
    plan->seek_to = step;
}

enum status plan_start_at_position(struct plan *plan, const struct position *position,
                                   struct error *err)
{
    const struct order_state *state = &position->state;
    if (position_check_job(position, &plan->settings.job, err) != STATUS_OK)
        return error_status(err);
    if (state->epoch >= FAR || state->consumed >= FAR)
        return error_set(err, STATUS_INVALID, "the position is malformed");
    if (!position->has_cursors) {
        start_epoch(plan, state->epoch);
        plan->seek = SEEK_PLACE;
        plan->seek_to = state->consumed;
        return STATUS_OK;
    }
    if (!order_restore(plan->known_end, state) || !order_restore(plan->planner, state))
        return error_set(err, STATUS_INVALID, "the position is malformed");
    note_start(plan);
    for (uint32_t i = 0; i < state->open; i++) {
        uint32_t shard = order_shard_of_visit(plan->planner, state->cursors[i].visit);
        /* Short of the cursor, so that learning the window's length has it decoded whole. */
        struct shard_length length = {plan->floors[shard], false};
        if (position->finished[i])
            length = (struct shard_length){state->cursors[i].taken, true};
        if (plan_learn(plan, shard, length, err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

bool plan_is_seeking(const struct plan *plan)
{
    return plan->seek != SEEK_NONE;
}

/* Where `known_end` must get to for the seek to end. A step must have a record in it. */
static uint64_t seek_target(const struct plan *plan)
{
    return plan->seek == SEEK_STEP ? records_of_steps(plan, plan->seek_to) + 1 : plan->seek_to;
}

static bool seek(struct plan *plan)
{
    uint64_t place = plan->seek == SEEK_STEP ? seek_target(plan) - 1 : plan->seek_to;
    enum order_stop stop = skip_to(plan, plan->known_end, seek_target(plan));
    if (stop == ORDER_BLOCKED)
        return false;
    uint64_t total = order_state(plan->known_end)->consumed;
    if (plan->seek == SEEK_STEP && stop == ORDER_END_OF_EPOCH && total > 0) {
        uint64_t steps_per_epoch = (total + plan->step_records - 1) / plan->step_records;
        start_epoch(plan, plan->seek_to / steps_per_epoch);
        place = records_of_steps(plan, plan->seek_to % steps_per_epoch);
        skip_to(plan, plan->known_end, place);
    }
    skip_to(plan, plan->planner, place);
    note_start(plan);
    return true;
}

static bool is_finished(const struct plan *plan)
{
    return plan->settings.epochs > 0 && order_state(plan->planner)->epoch >= plan->settings.epochs;
}

static void take_own_records(struct plan *plan, struct plan_run *run)
{
    const struct plan_settings *settings = &plan->settings;
    uint64_t whole_steps = run->records / plan->step_records;
    size_t own =
        whole_steps * settings->batch_size +
        order_share(run->records % plan->step_records, settings->rank, settings->world_size).count;
    run->addresses = alloc_resize(NULL, own, sizeof *run->addresses);
    for (uint64_t done = 0; done < run->records; done += plan->step_records) {
        uint64_t records = min_u64(plan->step_records, run->records - done);
        struct order_share share = order_share(records, settings->rank, settings->world_size);
        skip_to(plan, plan->planner, run->first + done + share.first);
        enum order_stop stop =
            order_take(plan->planner, &plan->known, share.count, run->addresses + run->count);
        ASSERT(stop == ORDER_DONE);
        run->count += share.count;
    }
    skip_to(plan, plan->planner, run->first + run->records);
}

enum plan_outcome plan_next(struct plan *plan, uint64_t steps, bool fewer_will_do,
                            struct plan_run *run)
{
    if (!is_finished(plan) && plan_is_seeking(plan) && !seek(plan))
        return PLAN_BLOCKED;
    if (is_finished(plan))
        return PLAN_FINISHED;

    const struct order_state *at = order_state(plan->planner);
    uint64_t wanted = records_of_steps(plan, steps);
    enum order_stop stop = skip_to(plan, plan->known_end, at->consumed + wanted);
    uint64_t records = min_u64(wanted, order_state(plan->known_end)->consumed - at->consumed);
    if (stop == ORDER_BLOCKED) {
        records -= records % plan->step_records;
        if (!fewer_will_do || records == 0)
            return PLAN_BLOCKED;
    }
    *run = (struct plan_run){.epoch = at->epoch,
                             .first = at->consumed,
                             .records = records,
                             .ends_epoch = stop == ORDER_END_OF_EPOCH};
    take_own_records(plan, run);
    if (run->ends_epoch)
        start_epoch(plan, run->epoch + 1);
    return PLAN_READY;
}

uint32_t plan_blocking_shard(const struct plan *plan)
{
    const struct order_state *state = order_state(plan->known_end);
    ASSERT(state->open > 0);
    return order_shard_of_visit(plan->known_end, state->cursors[state->turn].visit);
}

uint64_t plan_epoch(const struct plan *plan)
{
    return order_state(plan->planner)->epoch;
}

struct probe {
    const struct plan *plan;
    struct plan_need *needs;
    size_t count, most;
    uint64_t behind; /* how far before the target the other ranks may start */
    bool keeps_all;
};

static uint64_t end_of_window(const struct plan *plan, uint64_t record)
{
    return (record / plan->window + 1) * plan->window;
}

/* Where a length is not known, notes the need and lets the walk go on as if the shard were as
 * dense as those counted so far, or endless if there are none. */
static struct shard_length guessed_length(void *context, uint32_t shard, uint64_t wanted)
{
    struct probe *probe = context;
    const struct plan *plan = probe->plan;
    struct shard_length known = plan->lengths[shard];
    if (known.exact || known.records >= wanted)
        return known;
    uint64_t guess = FAR;
    if (plan->counted_records > 0 && plan->counted_bytes > 0)
        guess = records_in_bytes(plan, plan->settings.manifest->files[shard].info.size);
    if (guess <= known.records && known.records > 0) /* the guess has been proved short */
        guess = 2 * known.records;
    for (size_t i = 0; i < probe->count; i++)
        if (probe->needs[i].shard == shard)
            return (struct shard_length){guess, true};
    if (probe->count == probe->most)
        return known;
    probe->needs[probe->count++] =
        (struct plan_need){shard, max_u64(wanted, end_of_window(plan, guess)),
                           probe->keeps_all ? known.records : PLAN_KEEP_NOTHING};
    return (struct shard_length){guess, true};
}

/* Of the shards still open where the probe stopped, only the windows that it reached are needed. */
static void trim_needs(const struct plan *plan, struct probe *probe, uint64_t target)
{
    const struct order_state *state = order_state(plan->length_probe);
    uint64_t behind_in_each = probe->behind / max_u64(1, state->open);
    for (size_t n = 0; n < probe->count; n++) {
        struct plan_need *need = &probe->needs[n];
        const struct order_cursor *cursor = state->cursors, *end = cursor + state->open;
        while (cursor < end &&
               order_shard_of_visit(plan->length_probe, cursor->visit) != need->shard)
            cursor++;
        if (cursor == end)
            continue;
        uint64_t known = plan->lengths[need->shard].records;
        need->count_to = end_of_window(plan, max_u64(cursor->taken, known + 1) - 1);
        if (!probe->keeps_all && state->consumed == target) {
            uint64_t back = min_u64(cursor->taken, 1 + behind_in_each);
            need->keep_from =
                max_u64(known, end_of_window(plan, cursor->taken - back) - plan->window);
        }
    }
}

size_t plan_probe_lengths(struct plan *plan, uint64_t steps, struct plan_need *needs, size_t most)
{
    if (plan->uncounted == 0 || is_finished(plan))
        return 0;
    uint64_t target = plan_is_seeking(plan)
                          ? seek_target(plan)
                          : order_state(plan->planner)->consumed + records_of_steps(plan, steps);
    const struct order_state *from = order_state(plan->known_end);
    if (from->consumed >= target)
        return 0;
    struct probe probe = {.plan = plan, .needs = needs, .most = most};
    probe.behind = plan->settings.world_size > 1 ? records_of_steps(plan, SKEW_STEPS) : 0;
    probe.keeps_all = !plan_is_seeking(plan) || target - from->consumed <= probe.behind;
    bool restored = order_restore(plan->length_probe, from);
    ASSERT(restored);
    order_skip(plan->length_probe, &(struct order_lengths){guessed_length, &probe},
               target - from->consumed);
    trim_needs(plan, &probe, target);
    return probe.count;
}

size_t plan_position(struct plan *plan, uint64_t epoch, uint64_t consumed,
                     uint8_t out[POSITION_BYTES_MAX])
{
    if (order_state(plan->consumed)->epoch != epoch)
        order_start_epoch(plan->consumed, epoch);
    enum order_stop stop = skip_to(plan, plan->consumed, consumed);
    ASSERT(stop == ORDER_DONE);

    struct position position = {
        .job = plan->settings.job, .state = *order_state(plan->consumed), .has_cursors = true};
    position.finished = ALLOC_ARRAY(bool, position.state.open);
    for (uint32_t i = 0; i < position.state.open; i++) {
        const struct order_cursor *cursor = &position.state.cursors[i];
        struct shard_length length =
            plan->lengths[order_shard_of_visit(plan->consumed, cursor->visit)];
        position.finished[i] = length.exact && length.records == cursor->taken;
    }
    size_t size = position_encode(&position, out);
    free(position.finished);
    return size;
}
