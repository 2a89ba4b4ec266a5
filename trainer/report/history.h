/* history.h: what a pass over the data came to, and each finished epoch's results. */
#pragma once

#include "trainer/backend/backend.h"

#define HISTORY_FILE "history.json"

/* Sums over all ranks, from the start of a pass. */
struct tally {
    struct metrics metrics;
    double seconds;
    double data_s, all_reduce_s; /* parts of `seconds`; the rest is compute */
};

struct epoch_result {
    struct tally training;
    struct tally validation; /* of no examples, without --validation */
    /* In the modes with a master, the part of `training` that each of ranks 1 and up did. None with
     * all-reduce, where the ranks train one model. A history keeps its own copy. */
    struct metrics *workers;
    size_t worker_count;
};

/* Zeroed, it is empty. */
struct history {
    struct epoch_result *epochs;
    size_t count, capacity;
};

void history_add(struct history *history, const struct epoch_result *result);
struct history history_copy(const struct history *history);
void history_free(struct history *history);

bool history_has_examples(const struct history *history);

/* Writes FOLDER/history.json. */
MUST_USE enum status history_save(const struct history *history, const char *folder,
                                  struct error *err);

/* What was added between `earlier` and `later`. */
struct tally tally_since(const struct tally *later, const struct tally *earlier);

/* Each is 0 for an empty tally. */
double tally_loss(const struct tally *tally);
double tally_accuracy(const struct tally *tally);
double tally_rate(const struct tally *tally);
double tally_share(const struct tally *tally, double seconds);
