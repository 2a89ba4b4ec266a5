/* scrubber.h: reads in the background the local files that a job has only sampled, so that the
 * digest of every range is remembered before anybody touches one. Thread-safe. */
#pragma once

#include "dispatcher/rpc/long_poll.h"

struct scrubber;

/* Borrows both. */
struct scrubber *scrubber_start(struct long_poll *long_poll, const struct data_roots *roots);
void scrubber_stop(struct scrubber *scrubber);

/* Reads while that job has readers. Adding it again does nothing. */
void scrubber_add(struct scrubber *scrubber, uint64_t job, const struct manifest *manifest);
