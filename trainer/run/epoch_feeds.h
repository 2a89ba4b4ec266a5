/* epoch_feeds.h: opens a run's training and validation data, with the files that it began with
 * unless it has --refresh_files. Every rank makes the same calls, and gets the same result. */
#pragma once

#include "trainer/run/loop.h"

/* For the place in loop->state, in place of any that are open. `resumed` is the recipe of the
 * checkpoint that the state came from, or NULL. STATUS_CHANGED means that the training files are
 * not the position's. */
MUST_USE enum status epoch_feeds_open(struct loop *loop, const json_t *resumed, struct error *err);
