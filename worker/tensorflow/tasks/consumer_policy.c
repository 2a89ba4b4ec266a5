#include "worker/tensorflow/tasks/consumer_policy.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

void consumer_policy_init(struct consumer_policy *policy, enum consumer_policy_mode mode,
                          uint32_t consumer_count)
{
    *policy = (struct consumer_policy){.mode = mode,
                                       .consumer_count = consumer_count,
                                       .consumer_rounds = ALLOC_ARRAY(int64_t, consumer_count)};
}

void consumer_policy_free(struct consumer_policy *policy)
{
    free(policy->consumer_rounds);
    free(policy->trainers);
    *policy = (struct consumer_policy){0};
}

static int64_t slowest_round(const struct consumer_policy *policy)
{
    int64_t slowest = INT64_MAX;
    for (uint32_t i = 0; i < policy->consumer_count; i++)
        slowest = min_i64(slowest, policy->consumer_rounds[i]);
    return slowest;
}

/* A round is kept until all have asked for a later one, so a lost reply can be asked for again. */
static void close_rounds(struct consumer_policy *policy)
{
    int64_t slowest = slowest_round(policy);
    while (policy->round_count > 0 && policy->rounds[0] < slowest) {
        memmove(policy->rounds, policy->rounds + 1, --policy->round_count * sizeof *policy->rounds);
        policy->needed_from += policy->consumer_count;
    }
}

static enum status choose_in_round(struct consumer_policy *policy,
                                   const Tfdata__ElementRequest *request, uint64_t *index,
                                   struct error *err)
{
    if (request->consumer < 0 || request->consumer >= policy->consumer_count)
        return error_set(err, STATUS_INVALID, "there is no consumer %" PRId64 " of %" PRIu32,
                         request->consumer, policy->consumer_count);
    int64_t *last = &policy->consumer_rounds[request->consumer];
    if (request->round < *last)
        return error_set(err, STATUS_CHANGED,
                         "consumer %" PRId64 " asks for round %" PRId64 " after round %" PRId64
                         "; it was restarted, or two have that index",
                         request->consumer, request->round, *last);
    if (request->round > *last) {
        *last = request->round;
        close_rounds(policy);
    }
    size_t at = 0;
    while (at < policy->round_count && policy->rounds[at] != request->round)
        at++;
    /* The slowest never waits: on a task that is new to both, it may ask for rounds that a faster
     * one had from an earlier task. */
    if (at == policy->round_count && at >= POLICY_LEAD_MAX &&
        request->round > slowest_round(policy))
        return STATUS_UNAVAILABLE;
    if (at == POLICY_ROUNDS_MAX)
        return error_set(err, STATUS_LIMIT, "consumers are at most %d rounds apart",
                         POLICY_ROUNDS_MAX);
    if (at == policy->round_count)
        policy->rounds[policy->round_count++] = request->round;
    *index = policy->needed_from + at * policy->consumer_count + (uint64_t)request->consumer;
    return STATUS_OK;
}

/* When there are too many, the one that is furthest behind makes way. */
static struct consumer_policy_trainer *trainer_of(struct consumer_policy *policy,
                                                  const Tfdata__ElementRequest *request)
{
    uint64_t name = XXH3_64bits(request->trainer, strlen(request->trainer));
    size_t last = 0;
    for (size_t i = 0; i < policy->trainer_count; i++) {
        if (policy->trainers[i].name == name)
            return &policy->trainers[i];
        last = policy->trainers[i].next < policy->trainers[last].next ? i : last;
    }
    if (policy->trainer_count < POLICY_TRAINERS_MAX) {
        last = policy->trainer_count++;
        policy->trainers = alloc_resize(policy->trainers, last + 1, sizeof *policy->trainers);
    }
    policy->trainers[last] = (struct consumer_policy_trainer){name, 0};
    return &policy->trainers[last];
}

enum status consumer_policy_choose(struct consumer_policy *policy,
                                   const Tfdata__ElementRequest *request, uint64_t kept_from,
                                   uint64_t *index, struct error *err)
{
    if (policy->mode == POLICY_COORDINATED)
        return choose_in_round(policy, request, index, err);
    *index = policy->mode == POLICY_CACHED ? max_u64(trainer_of(policy, request)->next, kept_from)
                                           : policy->needed_from;
    return STATUS_OK;
}

void consumer_policy_note_given(struct consumer_policy *policy,
                                const Tfdata__ElementRequest *request, uint64_t index)
{
    if (policy->mode == POLICY_CACHED)
        trainer_of(policy, request)->next = index + 1;
    else if (policy->mode == POLICY_EACH_ONCE)
        policy->needed_from = index + 1;
}
