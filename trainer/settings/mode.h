/* mode.h: the flags that say how ranks train together, and when they have trained enough. */
#pragma once

#include "common/base/flags.h"
#include "trainer/model/optimizer.h"

enum mode {
    MODE_ALL_REDUCE,
    /* In these rank 0, the master, holds the weights, and the other ranks train. */
    MODE_DOWNPOUR,
    MODE_ELASTIC,
};

/* By mode, as --mode takes them. */
extern const char *const mode_names[];

struct mode_settings {
    const char *name;
    bool easgd, synchronous;
    int worker_kind;
    int64_t masters, sync_every;
    double worker_learning_rate, elastic_lr; /* negative if not given */
    double elastic_force, elastic_momentum;
    int64_t patience; /* --early_stopping; negative without it */

    /* Completed by mode_check. */
    enum mode mode;
    struct optimizer worker;
};

/* Sets the defaults, and adds a section to the flags. */
void mode_declare(struct mode_settings *settings, struct flags *flags);
/* After parsing. `validating` is whether the run has validation data. */
MUST_USE enum status mode_check(struct mode_settings *settings, const struct flags *flags,
                                bool validating, struct error *err);

/* The mode and all that shapes it, in words. The caller frees it. */
char *mode_describe(const struct mode_settings *settings);
/* Logs how that many ranks will train, and warns of flags that then have no effect. */
void mode_announce(const struct mode_settings *settings, const struct flags *flags, uint32_t ranks);

/* A lone rank has nobody to be master of, and trains in the ordinary way. */
static inline bool mode_has_master(const struct mode_settings *settings, uint32_t ranks)
{
    return settings->mode != MODE_ALL_REDUCE && ranks > 1;
}
