#include "trainer/report/epoch_log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/alloc.h"
#include "trainer/report/events.h"

#define POINT_SECONDS 10.0

struct epoch_log {
    struct events *events;
    struct tally plotted; /* the epoch's, at its last point */
};

struct point {
    const char *tag;
    double value;
};

enum status epoch_log_open(const char *folder, uint64_t step, const struct tally *so_far,
                           struct epoch_log **out, struct error *err)
{
    struct events *events;
    if (events_open(folder, step, &events, err) != STATUS_OK)
        return error_status(err);
    *out = ALLOC(struct epoch_log);
    **out = (struct epoch_log){events, *so_far};
    return STATUS_OK;
}

void epoch_log_close(struct epoch_log *epoch_log)
{
    if (epoch_log)
        events_close(epoch_log->events);
    free(epoch_log);
}

static enum status plot(struct epoch_log *epoch_log, const char *group, uint64_t step,
                        const struct epoch_result *result, struct error *err)
{
    enum {
        VALIDATION_POINTS = 2
    };
    const struct tally *training = &result->training, *validation = &result->validation;
    const struct point points[] = {
        {"loss", tally_loss(training)},
        {"accuracy", tally_accuracy(training)},
        {"examples_per_second", tally_rate(training)},
        {"data_wait_share", tally_share(training, training->data_s)},
        {"all_reduce_share", tally_share(training, training->all_reduce_s)},
        {"val_loss", tally_loss(validation)},
        {"val_accuracy", tally_accuracy(validation)},
    };
    size_t count = COUNT_OF(points) - (validation->metrics.examples ? 0 : VALIDATION_POINTS);
    for (size_t i = 0; i < count; i++) {
        char tag[64];
        snprintf(tag, sizeof tag, "%s%s", group, points[i].tag);
        if (events_add(epoch_log->events, tag, step, points[i].value, err) != STATUS_OK)
            return error_status(err);
    }
    return events_flush(epoch_log->events, err);
}

enum status epoch_log_progress(struct epoch_log *epoch_log, uint64_t step,
                               const struct tally *tally, struct error *err)
{
    struct epoch_result recent = {.training = tally_since(tally, &epoch_log->plotted)};
    if (recent.training.seconds < POINT_SECONDS)
        return STATUS_OK;
    epoch_log->plotted = *tally;
    return plot(epoch_log, "recent/", step, &recent, err);
}

/* With a master, the time counted as the all-reduce's went on exchanges with it. */
static void print_limit(const struct tally *tally, bool has_master)
{
    const char *talk = has_master ? "exchange" : "all-reduce";
    double data = tally_share(tally, tally->data_s);
    double all_reduce = tally_share(tally, tally->all_reduce_s);
    double compute = data + all_reduce < 1 ? 1 - data - all_reduce : 0;
    if (compute >= data && compute >= all_reduce)
        printf("limited by compute");
    else if (data >= all_reduce)
        printf("limited by data");
    else
        printf("limited by the %s", talk);
    printf(" (compute %.0f%%, data %.0f%%", 100 * compute, 100 * data);
    if (all_reduce > 0)
        printf(", %s %.0f%%", talk, 100 * all_reduce);
    printf(")");
}

static enum status flush_results(struct error *err)
{
    return fflush(stdout) == 0 ? STATUS_OK : error_from_errno(err, errno, "write the results");
}

enum status epoch_log_epoch(struct epoch_log *epoch_log, const char *title, uint64_t step,
                            const struct epoch_result *result, struct error *err)
{
    const struct tally *training = &result->training, *validation = &result->validation;
    printf("%s: loss %.4f, accuracy %.4f", title, tally_loss(training), tally_accuracy(training));
    if (validation->metrics.examples)
        printf(", val_loss %.4f, val_accuracy %.4f", tally_loss(validation),
               tally_accuracy(validation));
    printf(", %" PRIu64 " examples at %.0f/s, ", training->metrics.examples, tally_rate(training));
    print_limit(training, result->worker_count > 0);
    printf("\n");
    epoch_log->plotted = (struct tally){0};
    /* The epoch is saved whatever happens here, so it gets its point even if the line is lost. */
    enum status st = flush_results(err);
    return plot(epoch_log, "", step, result, err) == STATUS_OK ? st : error_status(err);
}

enum status epoch_log_conclude(const struct history *history, struct error *err)
{
    const struct tally *last = &history->epochs[history->count - 1].validation;
    if (last->metrics.examples)
        printf("test accuracy: %.4f on %" PRIu64 " examples\n", tally_accuracy(last),
               last->metrics.examples);
    return flush_results(err);
}
