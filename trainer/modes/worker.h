/* worker.h: a rank that trains on its share of each epoch, and exchanges weights with the master.
 */
#pragma once

#include "trainer/setup/rank_context.h"

/* `weights` are those to begin with, in host memory, and become those that it ends with. A stop
 * that the master asked for is no failure here. */
MUST_USE enum status worker_train(const struct rank_context *context, struct feed *feed,
                                  float *weights, struct error *err);
