/* length_saver.h: keeps STATE_DIR/lengths up to date from a thread of its own, so that a slow or
 * full disk holds up nothing else. */
#pragma once

#include "dispatcher/rpc/keeper.h"

struct length_saver;

/* Loads what is there into the keeper's catalog. Borrows both. Trouble is only ever logged. */
struct length_saver *length_saver_start(const char *state_dir, struct keeper *keeper);
/* Saves once more. */
void length_saver_stop(struct length_saver *saver);
