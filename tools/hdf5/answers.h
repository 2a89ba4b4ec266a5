/* answers.h: answers the questions of common/format/hdf5/channel.h with libhdf5. */
#pragma once

#include "common/base/error.h"
#include "common/format/hdf5/channel.h"

/* *answer must be zeroed. If the library spins, SIGPROF ends the process. Errors give the cause. */
MUST_USE enum status answer_question(int channel, const struct hdf5_question *question,
                                     struct bytes *answer, struct error *err);
