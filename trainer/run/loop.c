#include "trainer/run/loop.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/log.h"
#include "trainer/checkpoint/store.h"
#include "trainer/modes/early_stopping.h"
#include "trainer/modes/param_server.h"
#include "trainer/run/epoch_feeds.h"
#include "trainer/run/epoch_pass.h"

struct epoch {
    char title[64];
    struct epoch_pass training;
    uint64_t saved_steps; /* those that a checkpoint already has */
};

static enum status save(struct loop *loop, struct epoch *epoch, struct error *err)
{
    epoch->saved_steps = loop->state.steps;
    return loop->saver ? saver_start(loop->saver, loop->context->backend, &loop->state, err)
                       : STATUS_OK;
}

static enum status save_mid_epoch(struct loop *loop, struct epoch *epoch, struct error *err)
{
    if (epoch_pass_update_tally(&epoch->training, err) != STATUS_OK)
        return error_status(err);
    loop->state.partial = epoch->training.tally;
    return save(loop, epoch, err);
}

static enum status check_writers(const struct loop *loop, struct error *err)
{
    if (loop->mirror && mirror_check(loop->mirror, err) != STATUS_OK)
        return error_status(err);
    return loop->saver ? saver_check(loop->saver, err) : STATUS_OK;
}

/* A failure here may be rank 0's alone. The others hear of it before the next step. */
static enum status after_step(struct loop *loop, struct epoch *epoch, struct error *err)
{
    struct run_state *state = &loop->state;
    uint64_t every = (uint64_t)loop->context->settings->checkpoint_steps;
    if (every > 0 && state->steps % every == 0 && save_mid_epoch(loop, epoch, err) != STATUS_OK)
        return error_status(err);
    if (loop->epoch_log && epoch->training.just_tallied &&
        epoch_log_progress(loop->epoch_log, state->steps, &epoch->training.tally, err) != STATUS_OK)
        return error_status(err);
    return check_writers(loop, err);
}

static void note_position(struct loop *loop)
{
    if (loop->saver && loop->training)
        loop->state.position_size = feed_position(loop->training, loop->state.position);
}

static enum status train(struct loop *loop, struct epoch *epoch, struct error *err)
{
    for (enum status mine = STATUS_OK;; mine = after_step(loop, epoch, err)) {
        const struct batch *batch;
        enum status st = epoch_pass_step(&epoch->training, mine, &batch, err);
        if (batch) {
            loop->state.steps++;
            note_position(loop);
        }
        if (st != STATUS_OK || !batch)
            return st;
    }
}

static enum status validate(const struct loop *loop, struct tally *tally, struct error *err)
{
    struct epoch_pass epoch_pass;
    const struct batch *batch;
    enum status st = epoch_pass_begin(&epoch_pass, loop->context, loop->validation, PASS_EVALUATE,
                                      "validation", tally, err);
    while (st == STATUS_OK &&
           (st = epoch_pass_step(&epoch_pass, STATUS_OK, &batch, err)) == STATUS_OK && batch)
        continue;
    *tally = epoch_pass.tally;
    return st;
}

/* The run has failed already, so a failure to save is only a warning. */
static void save_on_the_way_out(struct loop *loop, struct epoch *epoch, bool pass_ended)
{
    struct error err;
    if (loop->state.steps == epoch->saved_steps)
        return;
    /* Every rank takes part in this, and only rank 0 in the rest. */
    if (!pass_ended && epoch_pass_update_tally(&epoch->training, &err) != STATUS_OK)
        return;
    if (!loop->saver || !saver_settle(loop->saver) || epoch->training.tally.metrics.examples == 0)
        return;
    loop->state.partial = epoch->training.tally;
    char *prefix = store_prefix(loop->folder, &loop->state);
    if (save(loop, epoch, &err) == STATUS_OK && saver_wait(loop->saver, &err) == STATUS_OK)
        log_info("saved %s", prefix);
    else
        log_warning("%s", err.message);
    free(prefix);
}

static enum status finish_epoch(struct loop *loop, struct epoch *epoch,
                                const struct epoch_result *result, struct error *err)
{
    history_add(&loop->state.history, result);
    loop->state.partial = (struct tally){0};
    note_position(loop);
    /* The curves first: a resumed run drops points past its checkpoint, but cannot add them. */
    enum status st = loop->epoch_log ? epoch_log_epoch(loop->epoch_log, epoch->title,
                                                       loop->state.steps, result, err)
                                     : STATUS_OK;
    struct error unsaved;
    if (save(loop, epoch, &unsaved) != STATUS_OK) {
        *err = unsaved;
        st = unsaved.status;
    }
    return ranks_agree(loop->context->ranks, st, err);
}

static enum status run_epoch_in_step(struct loop *loop, struct epoch *epoch, struct error *err)
{
    if (epoch_pass_begin(&epoch->training, loop->context, loop->training, PASS_TRAIN, epoch->title,
                         &loop->state.partial, err) != STATUS_OK)
        return error_status(err);

    enum status st = train(loop, epoch, err);
    bool pass_ended = st == STATUS_OK;
    struct epoch_result result = {.training = epoch->training.tally};
    if (pass_ended && loop->validation)
        st = validate(loop, &result.validation, err);
    if (st == STATUS_OK)
        return finish_epoch(loop, epoch, &result, err);
    save_on_the_way_out(loop, epoch, pass_ended);
    return st;
}

static enum status hear_master(void *context, const struct master_report *report, struct error *err)
{
    struct loop *loop = context;
    if (epoch_log_progress(loop->epoch_log, report->steps, &report->tally, err) != STATUS_OK)
        return error_status(err);
    return check_writers(loop, err);
}

static enum status run_epoch_with_master(struct loop *loop, struct param_server *server,
                                         struct epoch *epoch, struct error *err)
{
    struct master_report report = {.title = epoch->title,
                                   .steps = loop->state.steps,
                                   .tally = loop->state.partial,
                                   .listener = hear_master,
                                   .context = loop};
    enum status st = param_server_train(server, loop->training, &report, &loop->state, err);
    struct epoch_result result = {.training = report.tally,
                                  .workers = report.workers,
                                  .worker_count = loop->saver ? loop->context->ranks->size - 1 : 0};
    if (st == STATUS_OK && loop->validation)
        st = validate(loop, &result.validation, err);
    if (st == STATUS_OK)
        return finish_epoch(loop, epoch, &result, err);
    if (loop->saver && saver_settle(loop->saver))
        log_info("this mode saves only whole epochs: a resumed run repeats %s", epoch->title);
    return st;
}

static enum status run_epoch(struct loop *loop, struct param_server *server, struct error *err)
{
    struct epoch epoch = {.saved_steps = loop->state.steps};
    snprintf(epoch.title, sizeof epoch.title, "epoch %zu/%" PRId64, loop->state.history.count + 1,
             loop->context->settings->epochs);
    return rank_context_has_master(loop->context) ? run_epoch_with_master(loop, server, &epoch, err)
                                                  : run_epoch_in_step(loop, &epoch, err);
}

static bool has_epochs_left(const struct loop *loop)
{
    return loop->state.history.count < (uint64_t)loop->context->settings->epochs;
}

bool loop_is_finished(const struct loop *loop)
{
    return !has_epochs_left(loop) ||
           early_stopping_is_due(&loop->state.history, loop->context->settings->mode.patience);
}

static void announce_early_stop(const struct history *history)
{
    size_t best = early_stopping_best_epoch(history);
    log_info("stopping early, after epoch %zu: val_loss has not gone below epoch %zu's %.4f",
             history->count, best, tally_loss(&history->epochs[best - 1].validation));
}

enum status loop_run(struct loop *loop, struct error *err)
{
    struct param_server server = {.context = loop->context};
    enum status st = STATUS_OK;
    while (st == STATUS_OK && !loop_is_finished(loop)) {
        st = run_epoch(loop, &server, err);
        if (st == STATUS_OK && loop->context->settings->refresh_files && !loop_is_finished(loop))
            st = epoch_feeds_open(loop, NULL, err);
    }
    param_server_free(&server);
    if (st != STATUS_OK)
        return st;
    if (has_epochs_left(loop))
        announce_early_stop(&loop->state.history);
    return ranks_agree(loop->context->ranks, loop->saver ? saver_wait(loop->saver, err) : STATUS_OK,
                       err);
}
