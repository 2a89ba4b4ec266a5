#include "worker/tensorflow/tasks/turns.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

void turns_init(struct turns *turns, enum turns_mode mode, uint32_t consumer_count)
{
    *turns = (struct turns){.mode = mode,
                            .consumer_count = consumer_count,
                            .consumer_rounds = ALLOC_ARRAY(int64_t, consumer_count)};
}

void turns_free(struct turns *turns)
{
    free(turns->consumer_rounds);
    free(turns->trainers);
    *turns = (struct turns){0};
}

static int64_t slowest_round(const struct turns *turns)
{
    int64_t slowest = INT64_MAX;
    for (uint32_t i = 0; i < turns->consumer_count; i++)
        slowest = min_i64(slowest, turns->consumer_rounds[i]);
    return slowest;
}

/* A round is kept until all have asked for a later one, so a lost reply can be asked for again. */
static void close_rounds(struct turns *turns)
{
    int64_t slowest = slowest_round(turns);
    while (turns->round_count > 0 && turns->rounds[0] < slowest) {
        memmove(turns->rounds, turns->rounds + 1, --turns->round_count * sizeof *turns->rounds);
        turns->needed_from += turns->consumer_count;
    }
}

static enum status choose_in_round(struct turns *turns, const Tfdata__ElementRequest *request,
                                   uint64_t *index, struct error *err)
{
    if (request->consumer < 0 || request->consumer >= turns->consumer_count)
        return error_set(err, STATUS_INVALID, "there is no consumer %" PRId64 " of %" PRIu32,
                         request->consumer, turns->consumer_count);
    int64_t *last = &turns->consumer_rounds[request->consumer];
    if (request->round < *last)
        return error_set(err, STATUS_CHANGED,
                         "consumer %" PRId64 " asks for round %" PRId64 " after round %" PRId64
                         "; it was restarted, or two have that index",
                         request->consumer, request->round, *last);
    if (request->round > *last) {
        *last = request->round;
        close_rounds(turns);
    }
    size_t at = 0;
    while (at < turns->round_count && turns->rounds[at] != request->round)
        at++;
    /* The slowest never waits: on a task that is new to both, it may ask for rounds that a faster
     * one had from an earlier task. */
    if (at == turns->round_count && at >= TURNS_LEAD_MAX && request->round > slowest_round(turns))
        return STATUS_UNAVAILABLE;
    if (at == TURNS_ROUNDS_MAX)
        return error_set(err, STATUS_LIMIT, "consumers are at most %d rounds apart",
                         TURNS_ROUNDS_MAX);
    if (at == turns->round_count)
        turns->rounds[turns->round_count++] = request->round;
    *index = turns->needed_from + at * turns->consumer_count + (uint64_t)request->consumer;
    return STATUS_OK;
}

/* When there are too many, the one that is furthest behind makes way. */
static struct turns_trainer *trainer_of(struct turns *turns, const Tfdata__ElementRequest *request)
{
    uint64_t name = XXH3_64bits(request->trainer, strlen(request->trainer));
    size_t last = 0;
    for (size_t i = 0; i < turns->trainer_count; i++) {
        if (turns->trainers[i].name == name)
            return &turns->trainers[i];
        last = turns->trainers[i].next < turns->trainers[last].next ? i : last;
    }
    if (turns->trainer_count < TURNS_TRAINERS_MAX) {
        last = turns->trainer_count++;
        turns->trainers = alloc_resize(turns->trainers, last + 1, sizeof *turns->trainers);
    }
    turns->trainers[last] = (struct turns_trainer){name, 0};
    return &turns->trainers[last];
}

enum status turns_choose(struct turns *turns, const Tfdata__ElementRequest *request,
                         uint64_t kept_from, uint64_t *index, struct error *err)
{
    if (turns->mode == TURNS_COORDINATED)
        return choose_in_round(turns, request, index, err);
    *index = turns->mode == TURNS_CACHED ? max_u64(trainer_of(turns, request)->next, kept_from)
                                         : turns->needed_from;
    return STATUS_OK;
}

void turns_note_given(struct turns *turns, const Tfdata__ElementRequest *request, uint64_t index)
{
    if (turns->mode == TURNS_CACHED)
        trainer_of(turns, request)->next = index + 1;
    else if (turns->mode == TURNS_EACH_ONCE)
        turns->needed_from = index + 1;
}
