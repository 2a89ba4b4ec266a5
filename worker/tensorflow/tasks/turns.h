/* turns.h: which of a task's elements a request gets, and which may be forgotten. Elements are
 * numbered from 0. Pure. */
#pragma once

#include "common/base/error.h"
#include "common/rpc/tf_protocol.h"

enum {
    TURNS_LEAD_MAX = 8, /* rounds by which a consumer may be ahead of another */
    TURNS_ROUNDS_MAX = 256,
    TURNS_TRAINERS_MAX = 4096,
};

enum turns_mode {
    TURNS_EACH_ONCE,   /* to whoever asks first */
    TURNS_COORDINATED, /* in each round, consecutive ones to the consumers */
    TURNS_CACHED,      /* all to every trainer, from the oldest that is kept */
};

struct turns {
    enum turns_mode mode;
    uint64_t needed_from; /* of the first two modes: no earlier element will be asked for */

    uint32_t consumer_count;
    int64_t *consumer_rounds;         /* the last that each has asked for */
    int64_t rounds[TURNS_ROUNDS_MAX]; /* each has the next `consumer_count`, from `needed_from` */
    size_t round_count;

    struct turns_trainer {
        uint64_t name, next;
    } * trainers;
    size_t trainer_count;
};

void turns_init(struct turns *turns, enum turns_mode mode, uint32_t consumer_count);
void turns_free(struct turns *turns);

/* `kept_from` is the oldest element kept. STATUS_UNAVAILABLE means that the request must wait for
 * the other consumers. */
MUST_USE enum status turns_choose(struct turns *turns, const Tfdata__ElementRequest *request,
                                  uint64_t kept_from, uint64_t *index, struct error *err);
void turns_note_given(struct turns *turns, const Tfdata__ElementRequest *request, uint64_t index);
