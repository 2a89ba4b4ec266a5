/* sharding.h: turns a job's dataset into one worker's part of it, by TensorFlow's policies. */
#pragma once

#include "common/rpc/tf_protocol.h"
#include "worker/tensorflow/graph/dataset.h"

/* Replaces *dataset, which is held. The static policies give it `share` of `shares`. */
MUST_USE enum status sharding_apply(enum sharding_policy policy, int64_t share, int64_t shares,
                                    struct dataset **dataset, struct error *err);
