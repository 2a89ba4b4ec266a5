/* note.h: what a worker and the master say to each other.
 *
 * The worker speaks first. The master answers NOTE_PROGRESS and NOTE_UPDATE with a bool: whether to
 * go on. If so, NOTE_UPDATE is followed by the worker's buffer and then the master's. Each epoch, a
 * worker's last note is NOTE_FINISHED or NOTE_FAILED. */
#pragma once

#include "trainer/report/history.h"

enum {
    MASTER_RANK = 0,
    FIRST_WORKER_RANK = 1,
};

enum note_kind {
    NOTE_PROGRESS, /* between exchanges that are far apart, so that a stop is heard of in time */
    NOTE_UPDATE,
    NOTE_FINISHED, /* it has nothing left, or was told to stop */
    NOTE_FAILED,
};

struct note {
    enum note_kind kind;
    /* The worker's own, in this epoch. `all_reduce_s` is the time spent on exchanges. */
    uint64_t steps;
    struct tally tally;
    /* The records in an epoch, as feed_estimate gives them. */
    uint64_t total;
    bool total_is_exact;
};
