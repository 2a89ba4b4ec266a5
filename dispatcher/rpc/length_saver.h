/* length_saver.h: keeps STATE_DIR/lengths up to date from a thread of its own, so that a slow or
 * full disk holds up nothing else. */
#pragma once

#include "dispatcher/rpc/long_poll.h"

struct length_saver;

/* Loads what is there into the long poll's catalog. Borrows both. Trouble is only ever logged. */
struct length_saver *length_saver_start(const char *state_dir, struct long_poll *long_poll);
/* Saves once more. */
void length_saver_stop(struct length_saver *saver);
