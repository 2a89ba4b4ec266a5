/* saver.h: writes checkpoints on a thread of its own, one at a time, so that training waits only
 * for the copy of the weights. The history file follows each epoch's checkpoint. */
#pragma once

#include "trainer/checkpoint/checkpoint.h"

struct saver;

/* Called on the saver's thread, after each checkpoint. */
struct saver_listener {
    void (*saved)(void *context);
    void *context;
};

/* Borrows the folder and the recipe. `keep` is as in store_save. The listener may be zeroed. */
struct saver *saver_create(const char *folder, size_t keep, const json_t *recipe,
                           struct saver_listener listener);
/* Settles, and logs what the checkpoints cost. */
void saver_destroy(struct saver *saver);

/* Waits for the checkpoint before, and starts this one. */
MUST_USE enum status saver_start(struct saver *saver, struct backend *backend,
                                 const struct run_state *state, struct error *err);

/* Both report a write that has failed. Only the first waits for one in progress. */
MUST_USE enum status saver_wait(struct saver *saver, struct error *err);
MUST_USE enum status saver_check(struct saver *saver, struct error *err);

/* saver_wait for a run that is failing already: it warns of a failure that no call has reported.
 * True if every write has succeeded. */
bool saver_settle(struct saver *saver);
