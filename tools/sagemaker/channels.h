/* channels.h: a job's input channels, as flags for the tier and the trainer. Calls block. */
#pragma once

#include "tools/sagemaker/roles.h"
#include "tools/sagemaker/tree.h"

#define CHANNEL_SSH "ssh" /* holds a key, and is never served */

/* NULL if the job has no such channel. The caller frees it. */
char *channels_folder(const struct tree *tree, const char *name);

/* Adds the data roots and the trainer's data to the flags in `values`. */
MUST_USE enum status channels_add_flags(const struct tree *tree, const struct roles *roles,
                                        struct hyperparameters *values, struct error *err);
