/* hyperparameters.h: sorts a job's hyperparameters into our own settings, the tier's flags and the
 * trainer's. It does no I/O. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/string_list.h"

struct hyperparameters {
    bool mpi, dataparallel;
    int64_t processes_per_host, processes; /* 0 if not given */
    int64_t data_workers, trainer_workers; /* on each host of that kind */
    int local_data;                        /* tf_data_mode is `local` */
    const char *interface, *mpi_options, *dataparallel_options, *training,
        *validation;                               /* or NULL */
    struct string_list serve_flags, trainer_flags; /* each is --name=value */
    struct string_list texts;                      /* what the strings above point into */
};

/* Free *out whatever the result. */
MUST_USE enum status hyperparameters_sort(json_t *object, struct hyperparameters *out,
                                          struct error *err);
void hyperparameters_free(struct hyperparameters *values);
