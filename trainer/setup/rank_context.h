/* rank_context.h: what a rank sets up to train or to score: its back end, and its way to the data.
 * Every rank makes the same calls, and gets the same result from each. */
#pragma once

#include "client/private_tier.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/ranks/all_reduce.h"
#include "trainer/settings/settings.h"
#include "trainer/setup/bind_data.h"

/* Starts as {settings, ranks}, and borrows both. */
struct rank_context {
    const struct settings *settings;
    const struct ranks *ranks;
    struct all_reduce *all_reduce; /* NULL for a lone rank, and where there is a master */
    struct backend *backend;
    json_t *recipe;
    struct bound_data *bound;  /* may be NULL */
    struct private_tier *tier; /* a host's first rank has it, without --service */
    struct bytes service;      /* HOST:PORT and a NUL */
    struct bytes token;        /* the private tier's, and a NUL */
};

/* Whether rank 0 holds the weights while the others train; see trainer/modes. */
static inline bool rank_context_has_master(const struct rank_context *context)
{
    return !settings_score_only(context->settings) &&
           mode_has_master(&context->settings->mode, context->ranks->size);
}

static inline bool rank_context_is_worker(const struct rank_context *context)
{
    return rank_context_has_master(context) && context->ranks->rank != 0;
}

/* Also describes the recipe, and checks that the ranks were given the same one. */
MUST_USE enum status rank_context_open_backend(struct rank_context *context, struct error *err);

/* Without --service, starts a tier on each host that may read those DATA arguments.
 * A second call does nothing. */
MUST_USE enum status rank_context_reach_tier(struct rank_context *context,
                                             const struct string_list *data, struct error *err);

/* Opens this rank's share, of the files that rank 0 has listed. Messages name `flag`. *feed starts
 * as NULL, and stays so on failure. */
MUST_USE enum status rank_context_open_feed(const struct rank_context *context,
                                            const struct image_job *job,
                                            struct millrace_options options, const char *flag,
                                            struct feed **feed, struct error *err);

/* The same for the training data, of which a master has no share: its *feed is left NULL. */
MUST_USE enum status rank_context_open_training_feed(const struct rank_context *context,
                                                     const struct image_job *job,
                                                     struct millrace_options options,
                                                     const char *flag, struct feed **feed,
                                                     struct error *err);

/* Gives every rank the checkpoint that rank 0 has loaded, or none if it has none. */
MUST_USE enum status rank_context_spread_checkpoint(const struct rank_context *context,
                                                    struct checkpoint *checkpoint,
                                                    struct error *err);

void rank_context_close(struct rank_context *context);
