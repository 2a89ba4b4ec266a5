#include "trainer/run/sweep.h"

#include <math.h>

#include "common/base/clock.h"

/* What each rank reports before a step. The job hears the largest of each. */
enum {
    DATA_WAIT_NS,
    /* Negated, for the shortest: the others were also waiting for that rank to finish computing. */
    MINUS_ALL_REDUCE_NS,
    TALLY_DUE,
    EXAMPLES,
    REPORTS
};

enum status sweep_begin(struct sweep *sweep, const struct rig *rig, struct feed *feed,
                        enum pass pass, const char *title, const struct tally *so_far,
                        struct error *err)
{
    *sweep = (struct sweep){.rig = rig,
                            .feed = feed,
                            .pass = pass,
                            .progress = progress_start(title),
                            .earlier_s = so_far->seconds,
                            .has_examples = so_far->metrics.examples > 0,
                            .tally = *so_far};
    struct metrics own = rig->ranks->rank == 0 ? so_far->metrics : (struct metrics){0};
    if (backend_write_metrics(rig->backend, &own, err) != STATUS_OK)
        return ranks_abort(rig->ranks, err);
    return STATUS_OK;
}

enum status sweep_update_tally(struct sweep *sweep, struct error *err)
{
    struct metrics own;
    if (backend_read_metrics(sweep->rig->backend, &own, err) != STATUS_OK)
        return ranks_abort(sweep->rig->ranks, err);
    double sums[] = {own.loss, (double)own.correct, (double)own.examples};
    ranks_sum(sweep->rig->ranks, sums, COUNT_OF(sums));
    if (!isfinite(sums[0]))
        return error_set(err, STATUS_BAD_DATA,
                         "the loss is no longer finite; %scheck that the images are finite and "
                         "scaled (--divisor)",
                         settings_score_only(sweep->rig->settings) ? ""
                                                                   : "lower --learning_rate, or ");
    sweep->tally.metrics = (struct metrics){sums[0], (uint64_t)sums[1], (uint64_t)sums[2]};
    sweep->tally.seconds = sweep->earlier_s + progress_seconds(&sweep->progress);
    return STATUS_OK;
}

static enum status show_progress(struct sweep *sweep, struct error *err)
{
    if (sweep_update_tally(sweep, err) != STATUS_OK)
        return error_status(err);
    sweep->just_tallied = true;
    struct progress_report report = {.done = sweep->tally.metrics.examples,
                                     .loss = tally_loss(&sweep->tally),
                                     .accuracy = tally_accuracy(&sweep->tally)};
    report.total_is_exact = feed_estimate(sweep->feed, &report.total);
    if (sweep->rig->ranks->rank == 0 && report.done > 0)
        progress_show(&sweep->progress, &report);
    return STATUS_OK;
}

static enum status take_step(struct sweep *sweep, enum status st, const struct batch **batch,
                             struct error *err)
{
    const struct rig *rig = sweep->rig;
    const struct batch *next = NULL;
    int64_t began_ns = clock_now_ns();
    if (st == STATUS_OK)
        st = feed_next(sweep->feed, &next, err);
    int64_t reports[REPORTS] = {
        [DATA_WAIT_NS] = clock_now_ns() - began_ns,
        [MINUS_ALL_REDUCE_NS] = -all_reduce_take_wait_ns(rig->all_reduce),
        [TALLY_DUE] = rig->ranks->rank == 0 && progress_due(&sweep->progress),
        [EXAMPLES] = next ? (int64_t)next->count : 0,
    };
    st = ranks_agree_on_maxima(rig->ranks, st, reports, REPORTS, err);
    sweep->tally.data_s += (double)reports[DATA_WAIT_NS] * 1e-9;
    sweep->tally.all_reduce_s -= (double)reports[MINUS_ALL_REDUCE_NS] * 1e-9;
    if (st != STATUS_OK)
        return st;
    sweep->has_examples |= reports[EXAMPLES] > 0;
    if (!next)
        return sweep->has_examples ? sweep_update_tally(sweep, err) : feed_refuse_empty_pass(err);

    if (backend_run(rig->backend, sweep->pass, next, err) != STATUS_OK)
        return ranks_abort(rig->ranks, err);
    *batch = next;
    return reports[TALLY_DUE] ? show_progress(sweep, err) : STATUS_OK;
}

enum status sweep_step(struct sweep *sweep, enum status mine, const struct batch **batch,
                       struct error *err)
{
    *batch = NULL;
    sweep->just_tallied = false;
    enum status st = take_step(sweep, mine, batch, err);
    if (st != STATUS_OK || !*batch)
        progress_clear();
    return st == STATUS_OK ? st : error_wrap(err, "%s", sweep->progress.title);
}
