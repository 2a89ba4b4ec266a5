/* Nothing in --model_dir changes until the checkpoint and the data have both been accepted. */
#include "trainer/run/training.h"

#include <unistd.h>

#include "common/base/log.h"
#include "common/storage/location.h"
#include "trainer/checkpoint/store.h"
#include "trainer/export/export.h"
#include "trainer/model_dir/model_dir.h"
#include "trainer/report/tensorboard.h"
#include "trainer/report/trial_history.h"
#include "trainer/run/delivery.h"
#include "trainer/run/epoch_feeds.h"
#include "trainer/run/loop.h"
#include "trainer/run/resume.h"
#include "trainer/settings/recipe.h"
#include "trainer/setup/divisor.h"
#include "trainer/setup/model_file.h"

#define WAYS_OUT ". Use another --model_dir, or --fresh to start over in this one"

struct training {
    struct settings *settings; /* the context's */
    struct rank_context context;
    struct loop loop;
    struct checkpoint checkpoint; /* empty unless resuming, and once training has begun */

    /* Rank 0 alone has these. */
    int lock;
    char *prefix; /* the checkpoint's */
    struct string_list damaged, rank_files;
    struct replica *replica; /* NULL if --model_dir is local */
    struct delivery delivery;
    struct tensorboard *tensorboard;
    bool score_is_stale; /* the last epoch's is of other weights or other data */
};

/* Does that part on rank 0, and gives every rank its result. */
static enum status on_first_rank(struct training *training,
                                 enum status (*part)(struct training *, struct error *),
                                 struct error *err)
{
    const struct ranks *ranks = training->context.ranks;
    return ranks_agree(ranks, ranks->rank == 0 ? part(training, err) : STATUS_OK, err);
}

static enum status claim_model_dir(struct training *training, struct error *err)
{
    const struct settings *settings = training->context.settings;
    if (!location_is_remote(settings->model_dir))
        return model_dir_claim(settings->model_dir, &training->lock, err);
    if (replica_open(settings->model_dir, settings->staging_dir, (size_t)settings->keep_checkpoints,
                     &training->replica, err) != STATUS_OK)
        return error_status(err);
    training->loop.folder = replica_folder(training->replica);
    return settings->fresh ? STATUS_OK : replica_recover(training->replica, err);
}

static enum status prepare_outputs(struct training *training, struct error *err)
{
    const struct settings *settings = training->context.settings;
    if (export_check(&settings->model, err) != STATUS_OK ||
        trial_history_prepare(settings, err) != STATUS_OK)
        return error_status(err);
    if (claim_model_dir(training, err) != STATUS_OK)
        return error_wrap(err, "--model_dir");
    return delivery_open(&training->delivery, settings, err);
}

static enum status load_checkpoint(struct training *training, struct error *err)
{
    const struct settings *settings = training->context.settings;
    if (settings->fresh ||
        (store_load_newest(settings->model_dir, &training->prefix, &training->checkpoint,
                           &training->damaged, err) == STATUS_OK &&
         (training->prefix || model_dir_check_unused(settings->model_dir, err) == STATUS_OK)))
        return STATUS_OK;
    /* One that merely cannot be read is no reason to delete it. */
    if (err->status == STATUS_BAD_DATA || err->status == STATUS_INVALID)
        error_append(err, WAYS_OUT);
    return error_wrap(err, "cannot resume");
}

static enum status refuse_checkpoint(const struct training *training, struct error *err)
{
    error_append(err, WAYS_OUT);
    return error_wrap(err, "cannot resume from %s",
                      training->prefix ? training->prefix : "the checkpoint");
}

static enum status keep_stored_divisor(struct training *training, struct error *err)
{
    struct rank_context *context = &training->context;
    if (!divisor_keep_stored(training->settings, training->checkpoint.recipe))
        return STATUS_OK;
    json_decref(context->recipe);
    context->recipe =
        recipe_describe(context->settings, context->ranks->size, context->backend->description);
    return bound_data_describe(context->bound, context->settings, err);
}

static enum status fill_backend(struct training *training, struct error *err)
{
    const struct rank_context *context = &training->context;
    if (on_first_rank(training, load_checkpoint, err) != STATUS_OK ||
        rank_context_spread_checkpoint(context, &training->checkpoint, err) != STATUS_OK)
        return error_status(err);
    if (!training->checkpoint.recipe)
        return model_file_start(context->settings, context->ranks, context->backend, err);
    enum status st = keep_stored_divisor(training, err);
    if (st == STATUS_OK)
        st = resume_restore(context, &training->checkpoint, &training->loop.state, err);
    return ranks_agree(context->ranks, st, err) == STATUS_OK ? STATUS_OK
                                                             : refuse_checkpoint(training, err);
}

static enum status open_feeds(struct training *training, struct error *err)
{
    const struct settings *settings = training->context.settings;
    struct string_list data = {0};
    string_list_add_all(&data, &settings->image.data);
    string_list_add_all(&data, &settings->validation);
    enum status st = rank_context_reach_tier(&training->context, &data, err);
    string_list_free(&data);
    if (st == STATUS_OK)
        st = epoch_feeds_open(&training->loop, training->checkpoint.recipe, err);
    if (st != STATUS_CHANGED)
        return st;
    error_append(err,
                 "; it was trained on %s, and goes on with other files only under --refresh_files, "
                 "between epochs",
                 recipe_value(training->checkpoint.recipe, "--images_labels"));
    return refuse_checkpoint(training, err);
}

/* The files that follow a checkpoint may be behind it after a crash, or ahead after damage. */
static enum status take_up_checkpoint(struct training *training, struct error *err)
{
    const char *folder = training->context.settings->model_dir;
    resume_announce(&training->context, &training->checkpoint, training->prefix);
    training->score_is_stale = loop_is_finished(&training->loop) &&
                               !resume_score_holds(&training->context, &training->checkpoint);
    for (size_t i = 0; i < training->damaged.count; i++)
        if (store_set_aside(training->damaged.items[i], err) != STATUS_OK)
            return error_status(err);
    if (store_mark_newest(folder, training->prefix, err) != STATUS_OK)
        return error_status(err);
    return history_save(&training->loop.state.history, folder, err);
}

static enum status take_over_model_dir(struct training *training, struct error *err)
{
    const struct settings *settings = training->context.settings;
    struct loop *loop = &training->loop;
    const char *folder = loop->folder;
    struct replica *replica = training->replica;
    if ((replica && replica_take_over(replica, err) != STATUS_OK) ||
        model_dir_tidy(settings->model_dir, settings->fresh, err) != STATUS_OK ||
        ownership_save(&training->delivery.ownership, folder, err) != STATUS_OK ||
        (training->prefix && take_up_checkpoint(training, err) != STATUS_OK))
        return error_status(err);
    if (loop_is_finished(&training->loop))
        return STATUS_OK;

    if (replica && replica_fetch_curves(replica, err) != STATUS_OK)
        return error_status(err);
    if (epoch_log_open(folder, loop->state.steps, &loop->state.partial, &loop->epoch_log, err) !=
        STATUS_OK)
        return error_status(err);
    if (replica && mirror_start(replica, &loop->mirror, err) != STATUS_OK)
        return error_status(err);
    struct saver_listener listener = {replica ? mirror_wake : NULL, loop->mirror};
    loop->saver = saver_create(folder, (size_t)settings->keep_checkpoints, training->context.recipe,
                               listener);
    training->tensorboard = settings->tensorboard ? tensorboard_start(folder) : NULL;
    return STATUS_OK;
}

/* Sends the last of a remote --model_dir, whatever the run's `outcome`, and adds to that. */
static enum status flush_model_dir(struct training *training, enum status outcome,
                                   struct error *err)
{
    struct loop *loop = &training->loop;
    if (!training->replica)
        return outcome;
    if (loop->saver)
        saver_settle(loop->saver);
    mirror_stop(loop->mirror);
    loop->mirror = NULL;
    struct error later;
    if (replica_finish(training->replica, &later) == STATUS_OK)
        return outcome;
    error_prefix(&later, "--model_dir");
    return error_join(err, outcome, &later);
}

/* A finished run does this again, since it may have been killed after its last checkpoint. */
static enum status deliver(struct training *training, struct error *err)
{
    const struct settings *settings = training->context.settings;
    const struct history *history = &training->loop.state.history;
    enum status st =
        history_has_examples(history)
            ? delivery_write(&training->delivery, training->loop.folder, training->context.backend,
                             history, &training->rank_files, err)
            : error_set(err, STATUS_BAD_DATA, "%s has not been trained on any example" WAYS_OUT,
                        settings->model_dir);
    bool written = st == STATUS_OK;
    st = flush_model_dir(training, st, err);
    /* A trainer that has been replaced must not overwrite its successor's model. */
    bool replaced = training->replica && replica_is_lost(training->replica);
    if (written && !replaced)
        st = delivery_send(&training->delivery, st, err);
    if (st != STATUS_OK)
        return st;
    if (!training->score_is_stale)
        return epoch_log_conclude(history, err);
    if (settings->validation.count)
        log_info("these weights have not been scored on this --validation; --evaluate does that");
    return STATUS_OK;
}

static enum status run(struct training *training, struct error *err)
{
    struct rank_context *context = &training->context;
    if (rank_context_open_backend(context, err) != STATUS_OK ||
        on_first_rank(training, prepare_outputs, err) != STATUS_OK ||
        fill_backend(training, err) != STATUS_OK || open_feeds(training, err) != STATUS_OK ||
        on_first_rank(training, take_over_model_dir, err) != STATUS_OK ||
        model_dir_write_rank_files(training->loop.folder, context->ranks, &training->rank_files,
                                   err) != STATUS_OK)
        return error_status(err);
    checkpoint_free(&training->checkpoint);
    enum status st = loop_run(&training->loop, err);
    return st != STATUS_OK ? flush_model_dir(training, st, err)
                           : on_first_rank(training, deliver, err);
}

enum status training_run(struct settings *settings, const struct ranks *ranks, struct error *err)
{
    struct training training = {
        .settings = settings,
        .context = {.settings = settings, .ranks = ranks},
        .loop = {.context = &training.context, .folder = settings->model_dir},
        .lock = -1};
    enum status st = bind_data(&training.context, settings, err);
    if (st == STATUS_OK)
        st = run(&training, err);

    struct loop *loop = &training.loop;
    saver_destroy(loop->saver);
    mirror_stop(loop->mirror);
    epoch_log_close(loop->epoch_log);
    feed_close(loop->validation);
    feed_close(loop->training);
    run_state_free(&loop->state);
    tensorboard_stop(training.tensorboard);
    delivery_close(&training.delivery);
    replica_close(training.replica);
    string_list_free(&training.rank_files);
    string_list_free(&training.damaged);
    free(training.prefix);
    checkpoint_free(&training.checkpoint);
    if (training.lock >= 0)
        close(training.lock);
    rank_context_close(&training.context);
    return st;
}
