#include "trainer/run/epoch_feeds.h"

#include <string.h>

#include "common/base/log.h"
#include "trainer/recipe.h"

static bool lists_anew(const struct loop *loop)
{
    return loop->rig->settings->refresh_files && !run_state_is_mid_epoch(&loop->state);
}

static enum status open_training(struct loop *loop, struct error *err)
{
    const struct settings *settings = loop->rig->settings;
    struct millrace_options options = settings->reading;
    if (lists_anew(loop) && !loop_is_finished(loop)) {
        options.start_epoch = loop->state.history.count;
    } else {
        options.position = loop->state.position;
        options.position_size = loop->state.position_size;
    }
    return rig_open_training_feed(loop->rig, &settings->image.job, options, "--images_labels",
                                  &loop->training, err);
}

/* A position holds the training files' listing, and the recipe holds this one. */
static enum status open_validation(struct loop *loop, const json_t *resumed, struct error *err)
{
    const struct rig *rig = loop->rig;
    struct millrace_options options = settings_scoring(rig->settings);
    options.epochs -= loop->state.history.count;
    if (!lists_anew(loop) && strcmp(recipe_value(resumed, "--validation"),
                                    recipe_value(rig->recipe, "--validation")) == 0)
        options.listing = recipe_validation_listing(resumed);
    const struct image_job *job = &rig->settings->scored;
    enum status st = rig_open_feed(rig, job, options, "--validation", &loop->validation, err);
    if (st == STATUS_CHANGED && options.listing.files > 0) {
        if (rig->ranks->rank == 0)
            log_warning("changed since the checkpoint: the files of --validation");
        options.listing = (struct millrace_listing){0};
        st = rig_open_feed(rig, job, options, "--validation", &loop->validation, err);
    }
    if (st == STATUS_OK)
        recipe_set_validation_listing(rig->recipe, feed_listing(loop->validation));
    return st;
}

enum status epoch_feeds_open(struct loop *loop, const json_t *resumed, struct error *err)
{
    feed_close(loop->validation);
    feed_close(loop->training);
    loop->training = loop->validation = NULL;
    if (open_training(loop, err) != STATUS_OK)
        return error_status(err);
    bool validates = loop->rig->settings->validation.count > 0 && !loop_is_finished(loop);
    return validates ? open_validation(loop, resumed, err) : STATUS_OK;
}
