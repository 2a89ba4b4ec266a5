/* replica.h: a remote --model_dir, and the local folder in which a run writes for it.
 * Calls block, and are for one thread at a time.
 *
 * A run resumes from the URL itself, so the local folder holds only what this run has made. The
 * remote folder names the run that last took it over; any other stops writing when it sees that. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

struct replica;

/* Borrows the URL. `staging_dir` is as in stage_open, and `keep` as in store_save. */
MUST_USE enum status replica_open(const char *url, const char *staging_dir, size_t keep,
                                  struct replica **out, struct error *err);
/* Removes the local folder if replica_finish has succeeded, or if it is empty. */
void replica_close(struct replica *replica);

const char *replica_folder(const struct replica *replica);

/* Sends what an earlier run left in the local folder, unless another has taken over since. */
MUST_USE enum status replica_recover(struct replica *replica, struct error *err);

/* Empties the local folder, and names this run as the remote one's writer. */
MUST_USE enum status replica_take_over(struct replica *replica, struct error *err);
/* Downloads the earlier runs' event files, so that this one can cut their undone steps. */
MUST_USE enum status replica_fetch_curves(struct replica *replica, struct error *err);

/* Sends what is new, and prunes. Checkpoints may be saved and removed locally meanwhile. */
MUST_USE enum status replica_update(struct replica *replica, struct error *err);
/* The last update. Its error says where the local copy is. */
MUST_USE enum status replica_finish(struct replica *replica, struct error *err);

/* Whether an update has found that another trainer took over. */
bool replica_is_lost(const struct replica *replica);
