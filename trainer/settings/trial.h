/* trial.h: mpi_learn's command line, as defaults for our own flags. See docs/mpi-learn.md. */
#pragma once

#include "common/base/flags.h"

struct trial {
    struct string_list operands; /* none, or the model and the lists */
    const char *name;
    bool tf, master_gpu; /* accepted, with nothing to do */

    /* Set by trial_apply. NULL unless the run is a trial: it has operands or --trial_name. */
    const char *history_file;
    struct string_list texts; /* that the flags borrow */
};

/* Call it after the flags that it gives other names to. */
void trial_declare(struct trial *trial, struct flags *flags);
void trial_free(struct trial *trial);

/* After parsing, fills in the flags that were not given. A failure is wrong usage. */
MUST_USE enum status trial_apply(struct trial *trial, struct flags *flags, struct error *err);
