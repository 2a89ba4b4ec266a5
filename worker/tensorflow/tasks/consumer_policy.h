/* consumer_policy.h: which of a task's elements a request gets, and which may be forgotten.
 * Elements are numbered from 0. Pure. */
#pragma once

#include "common/base/error.h"
#include "common/rpc/tf_protocol.h"

enum {
    POLICY_LEAD_MAX = 8, /* rounds by which a consumer may be ahead of another */
    POLICY_ROUNDS_MAX = 256,
    POLICY_TRAINERS_MAX = 4096,
};

enum consumer_policy_mode {
    POLICY_EACH_ONCE,   /* to whoever asks first */
    POLICY_COORDINATED, /* in each round, consecutive ones to the consumers */
    POLICY_CACHED,      /* all to every trainer, from the oldest that is kept */
};

struct consumer_policy {
    enum consumer_policy_mode mode;
    uint64_t needed_from; /* of the first two modes: no earlier element will be asked for */

    uint32_t consumer_count;
    int64_t *consumer_rounds;          /* the last that each has asked for */
    int64_t rounds[POLICY_ROUNDS_MAX]; /* each has the next `consumer_count`, from `needed_from` */
    size_t round_count;

    struct consumer_policy_trainer {
        uint64_t name, next;
    } * trainers;
    size_t trainer_count;
};

void consumer_policy_init(struct consumer_policy *policy, enum consumer_policy_mode mode,
                          uint32_t consumer_count);
void consumer_policy_free(struct consumer_policy *policy);

/* `kept_from` is the oldest element kept. STATUS_UNAVAILABLE means that the request must wait for
 * the other consumers. */
MUST_USE enum status consumer_policy_choose(struct consumer_policy *policy,
                                            const Tfdata__ElementRequest *request,
                                            uint64_t kept_from, uint64_t *index, struct error *err);
void consumer_policy_note_given(struct consumer_policy *policy,
                                const Tfdata__ElementRequest *request, uint64_t index);
