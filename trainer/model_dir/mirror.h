/* mirror.h: keeps a replica up to date from a thread of its own, so that training never waits for
 * a store. A failed upload earns a warning and is tried again, for as long as the run lasts. */
#pragma once

#include "trainer/model_dir/replica.h"

struct mirror;

/* The replica is the thread's until mirror_stop. */
MUST_USE enum status mirror_start(struct replica *replica, struct mirror **out, struct error *err);
/* Waits for an update in progress, and frees the mirror. */
void mirror_stop(struct mirror *mirror);

/* Says, from any thread, that there is a new checkpoint. `context` is the mirror. */
void mirror_wake(void *context);

/* Fails once another trainer has taken the remote folder over. It never waits. */
MUST_USE enum status mirror_check(const struct mirror *mirror, struct error *err);
