#include "trainer/run/epoch_feeds.h"

#include <string.h>

#include "common/base/log.h"
#include "trainer/settings/recipe.h"

static bool lists_anew(const struct loop *loop)
{
    return loop->context->settings->refresh_files && !run_state_is_mid_epoch(&loop->state);
}

static enum status open_training(struct loop *loop, struct error *err)
{
    const struct settings *settings = loop->context->settings;
    struct millrace_options options = settings->reading;
    if (lists_anew(loop) && !loop_is_finished(loop)) {
        options.start_epoch = loop->state.history.count;
    } else {
        options.position = loop->state.position;
        options.position_size = loop->state.position_size;
    }
    return rank_context_open_training_feed(loop->context, &settings->image.job, options,
                                           "--images_labels", &loop->training, err);
}

/* A position holds the training files' listing, and the recipe holds this one. */
static enum status open_validation(struct loop *loop, const json_t *resumed, struct error *err)
{
    const struct rank_context *context = loop->context;
    struct millrace_options options = settings_scoring(context->settings);
    options.epochs -= loop->state.history.count;
    if (!lists_anew(loop) && strcmp(recipe_value(resumed, "--validation"),
                                    recipe_value(context->recipe, "--validation")) == 0)
        options.listing = recipe_validation_listing(resumed);
    const struct image_job *job = &context->settings->scored;
    enum status st =
        rank_context_open_feed(context, job, options, "--validation", &loop->validation, err);
    if (st == STATUS_CHANGED && options.listing.files > 0) {
        if (context->ranks->rank == 0)
            log_warning("changed since the checkpoint: the files of --validation");
        options.listing = (struct millrace_listing){0};
        st = rank_context_open_feed(context, job, options, "--validation", &loop->validation, err);
    }
    if (st == STATUS_OK)
        recipe_set_validation_listing(context->recipe, feed_listing(loop->validation));
    return st;
}

enum status epoch_feeds_open(struct loop *loop, const json_t *resumed, struct error *err)
{
    feed_close(loop->validation);
    feed_close(loop->training);
    loop->training = loop->validation = NULL;
    if (open_training(loop, err) != STATUS_OK)
        return error_status(err);
    bool validates = loop->context->settings->validation.count > 0 && !loop_is_finished(loop);
    return validates ? open_validation(loop, resumed, err) : STATUS_OK;
}
