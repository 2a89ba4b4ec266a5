#include "trainer/run/scoring.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/storage/location.h"
#include "common/storage/remote/remote.h"
#include "trainer/checkpoint/store.h"
#include "trainer/report/predictions.h"
#include "trainer/run/epoch_pass.h"
#include "trainer/settings/recipe.h"

struct scoring {
    struct rank_context context;
    struct checkpoint checkpoint;
    struct feed *feed;
    float *probabilities; /* of one batch */
    struct bytes own_lines, all_lines;
    struct predictions_file *file; /* rank 0's */
};

/* A missing bucket lists as an empty folder does. */
static enum status explain_absence(const char *folder, struct error *err)
{
    struct store_object object;
    if (location_is_remote(folder) && remote_examine(folder, &object, err) != STATUS_OK)
        return error_status(err);
    return error_set(err, STATUS_NOT_FOUND, "there is none in %s", folder);
}

static enum status load(const struct settings *settings, struct checkpoint *checkpoint,
                        struct error *err)
{
    struct string_list damaged = {0};
    const char *location = settings->checkpoint ? settings->checkpoint : settings->model_dir;
    char *prefix =
        settings->checkpoint && !location_is_folder(location) ? store_trim_prefix(location) : NULL;
    enum status st = prefix ? store_load(prefix, checkpoint, err)
                            : store_load_newest(location, &prefix, checkpoint, &damaged, err);
    if (st == STATUS_OK && !prefix)
        st = explain_absence(location, err);
    if (st == STATUS_OK)
        log_info("scoring %s", prefix);
    string_list_free(&damaged);
    free(prefix);
    return st == STATUS_OK ? st : error_wrap(err, "load a checkpoint");
}

static enum status restore(const struct scoring *scoring, struct error *err)
{
    char *difference =
        recipe_compare(scoring->checkpoint.recipe, scoring->context.recipe, RECIPE_MODEL);
    enum status st =
        difference
            ? error_set(err, STATUS_INVALID, "the checkpoint is for another model: %s", difference)
            : checkpoint_restore_weights(&scoring->checkpoint, scoring->context.backend, err);
    free(difference);
    return st;
}

static enum status open_model(struct scoring *scoring, struct settings *settings, struct error *err)
{
    struct rank_context *context = &scoring->context;
    struct checkpoint *checkpoint = &scoring->checkpoint;
    enum status st = context->ranks->rank == 0 ? load(settings, checkpoint, err) : STATUS_OK;
    if (st == STATUS_OK && context->ranks->rank == 0 && settings->predict &&
        predictions_create(settings->predict, settings->staging_dir, &scoring->file, err) !=
            STATUS_OK)
        st = error_wrap(err, "--predict");
    if (ranks_agree(context->ranks, st, err) != STATUS_OK ||
        rank_context_spread_checkpoint(context, checkpoint, err) != STATUS_OK ||
        ranks_agree(context->ranks, recipe_adopt(checkpoint->recipe, settings, err), err) !=
            STATUS_OK ||
        bind_data(context, settings, err) != STATUS_OK ||
        rank_context_open_backend(context, err) != STATUS_OK)
        return error_status(err);
    return ranks_agree(context->ranks, restore(scoring, err), err);
}

static enum status open_feed(struct scoring *scoring, struct error *err)
{
    const struct settings *settings = scoring->context.settings;
    struct millrace_options options = settings_scoring(settings);
    options.epochs = 1;
    if (!settings->evaluate)
        options.field_count = LABEL_FIELD; /* all before it: the records need no labels */
    if (rank_context_reach_tier(&scoring->context, settings_scored_data(settings), err) !=
        STATUS_OK)
        return error_status(err);
    return rank_context_open_feed(&scoring->context, &settings->scored, options,
                                  settings->validation.count ? "--validation" : "--images_labels",
                                  &scoring->feed, err);
}

/* A failure here may be this rank's alone. The others hear of it before the next step. */
static enum status predict(struct scoring *scoring, const struct batch *batch, struct error *err)
{
    const struct rank_context *context = &scoring->context;
    scoring->own_lines.size = scoring->all_lines.size = 0;
    enum status st = backend_read_predictions(context->backend, scoring->probabilities, err);
    if (st == STATUS_OK)
        st = predictions_format(&scoring->own_lines, model_head(&context->settings->model), batch,
                                feed_places(scoring->feed), scoring->probabilities, err);
    ranks_gather(context->ranks, bytes_span(&scoring->own_lines), &scoring->all_lines);
    if (st == STATUS_OK && scoring->file)
        st = predictions_write(scoring->file, bytes_span(&scoring->all_lines), err);
    return st;
}

static enum status conclude(const struct scoring *scoring, const struct tally *tally,
                            struct error *err)
{
    const struct settings *settings = scoring->context.settings;
    if (scoring->file && predictions_commit(scoring->file, err) != STATUS_OK)
        return error_status(err);
    FILE *out = scoring->file && predictions_use_standard_output(scoring->file) ? stderr : stdout;
    if (settings->evaluate)
        fprintf(out, "test loss: %.6f\ntest accuracy: %.4f on %" PRIu64 " examples\n",
                tally_loss(tally), tally_accuracy(tally), tally->metrics.examples);
    return fflush(out) == 0 ? STATUS_OK : error_from_errno(err, errno, "write the results");
}

static enum status score(struct scoring *scoring, struct error *err)
{
    const struct rank_context *context = &scoring->context;
    const struct settings *settings = context->settings;
    scoring->probabilities =
        ALLOC_ARRAY(float, settings->reading.batch_size *model_classes(&settings->model));
    struct epoch_pass epoch_pass;
    if (epoch_pass_begin(&epoch_pass, context, scoring->feed, PASS_EVALUATE, "scoring",
                         &(struct tally){0}, err) != STATUS_OK)
        return error_status(err);
    const struct batch *batch;
    enum status mine = STATUS_OK;
    do {
        if (epoch_pass_step(&epoch_pass, mine, &batch, err) != STATUS_OK)
            return error_status(err);
        mine = batch && settings->predict ? predict(scoring, batch, err) : STATUS_OK;
    } while (batch);
    mine = context->ranks->rank == 0 ? conclude(scoring, &epoch_pass.tally, err) : STATUS_OK;
    return ranks_agree(context->ranks, mine, err);
}

enum status scoring_run(struct settings *settings, const struct ranks *ranks, struct error *err)
{
    struct scoring scoring = {.context = {.settings = settings, .ranks = ranks}};
    enum status st = open_model(&scoring, settings, err);
    if (st == STATUS_OK)
        st = open_feed(&scoring, err);
    if (st == STATUS_OK)
        st = score(&scoring, err);

    predictions_destroy(scoring.file);
    bytes_free(&scoring.all_lines);
    bytes_free(&scoring.own_lines);
    free(scoring.probabilities);
    feed_close(scoring.feed);
    rank_context_close(&scoring.context);
    checkpoint_free(&scoring.checkpoint);
    return st;
}
