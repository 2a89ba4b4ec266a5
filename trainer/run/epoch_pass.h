/* epoch_pass.h: one pass of all the ranks over a data set, a step at a time.
 *
 * The ranks agree before each step that all have their batch and none has a reason to stop. So a
 * signal, a bad record or a lost tier stops them all at the same step, with whole weights. */
#pragma once

#include "trainer/report/progress.h"
#include "trainer/setup/rank_context.h"

struct epoch_pass {
    const struct rank_context *context;
    struct feed *feed;
    enum pass pass;
    struct progress progress;
    double earlier_s;   /* that this pass took in earlier runs */
    struct tally tally; /* its metrics and seconds are as of the last epoch_pass_update_tally */
    bool has_examples;  /* on any rank; a tally leaves out those with no label */
    bool just_tallied;  /* by the last step, as happens a few times a second */
};

/* `so_far` is what the pass came to in earlier runs. The title is borrowed. */
MUST_USE enum status epoch_pass_begin(struct epoch_pass *epoch_pass,
                                      const struct rank_context *context, struct feed *feed,
                                      enum pass pass, const char *title, const struct tally *so_far,
                                      struct error *err);

/* `mine` is this rank's reason to stop, if it has one, with its message in *err. *batch is what was
 * run, or NULL if no step was taken. At the end of the pass the tally is complete. */
MUST_USE enum status epoch_pass_step(struct epoch_pass *epoch_pass, enum status mine,
                                     const struct batch **batch, struct error *err);

/* Sums the metrics over the ranks. Fails on all of them if the loss is not finite. */
MUST_USE enum status epoch_pass_update_tally(struct epoch_pass *epoch_pass, struct error *err);
