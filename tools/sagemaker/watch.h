/* watch.h: runs the launcher to its end, passing on its log and SageMaker's request to stop. */
#pragma once

#include <stdbool.h>

#include "tools/sagemaker/scratch.h"

/* In the scratch folder: the trainer's error, once it has one. */
#define WATCH_REASON_FILE "reason"

/* *exit_code is the launcher's, if it ran and failed. */
MUST_USE enum status watch_launcher(char *const *argv, bool leads,
                                    const struct scratch_folder *scratch, int *exit_code,
                                    struct error *err);
