#include "trainer/setup/feed.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "trainer/model/inputs.h"
#include "trainer/ranks/stop.h"

/* Keeps the keys apart from the order and the first weights, which have the same seed. */
#define DROPOUT_STREAM 0x64726f706f7574U

struct feed {
    struct millrace_reader *reader;
    struct millrace_listing listing;
    const struct model *model;
    size_t inputs;
    float *rows; /* where several inputs are put side by side */
    uint64_t seed, *keys;
    struct batch batch;
    const uint64_t *places;
    bool labelled, epoch_ended, warned_of_targets;
    bool holding; /* `batch` has been fetched and not yet handed out */
};

enum status feed_error(enum millrace_status status, const struct millrace_error *error,
                       struct error *err)
{
    /* A signal may have been sent to the tier too, whose end is then not the news. */
    if (stop_check(err) != STATUS_OK)
        return error_status(err);
    enum status ours = status == MILLRACE_INVALID     ? STATUS_INVALID
                       : status == MILLRACE_BAD_DATA  ? STATUS_BAD_DATA
                       : status == MILLRACE_TIMEOUT   ? STATUS_TIMEOUT
                       : status == MILLRACE_SHUT_DOWN ? STATUS_STOPPED
                                                      : STATUS_IO;
    error_format(err, ours, "%s", error->message);
    return error_status(err);
}

enum status feed_refuse_empty_pass(struct error *err)
{
    return error_set(err, STATUS_BAD_DATA,
                     "no example was read: --skip_corrupt left out every record");
}

/* A signal that came before the wait must end it too. */
static void wait_on(struct millrace_reader *reader)
{
    struct error unused;
    stop_interrupts(reader);
    if (reader && stop_check(&unused) != STATUS_OK)
        millrace_interrupt(reader);
}

enum status feed_sample(const struct millrace_options *options, struct millrace_schema **schema,
                        struct error *err)
{
    struct millrace_error error;
    enum millrace_status status = image_job_sample(options, wait_on, schema, &error);
    return status == MILLRACE_OK ? STATUS_OK : feed_error(status, &error, err);
}

static void pack_inputs(struct feed *feed, const struct millrace_batch *next)
{
    size_t row = shape_size(feed->model->input);
    for (size_t i = 0; i < feed->inputs; i++) {
        struct model_input input = model_input(feed->model, i);
        const float *from = next->arrays[i]->data;
        for (size_t example = 0; example < next->count; example++)
            memcpy(feed->rows + example * row + input.first_value, from + example * input.values,
                   input.values * sizeof(float));
    }
}

/* A record's place in the epoch is the same on any number of ranks, and after resuming. */
static void draw_keys(struct feed *feed, const struct millrace_batch *next)
{
    uint64_t epoch_key = random_derive(random_derive(feed->seed, DROPOUT_STREAM), next->epoch);
    for (size_t i = 0; i < next->count; i++)
        feed->keys[i] = random_derive(epoch_key, next->places[i]);
}

/* Only a warning, since Keras takes them too, and one-hot rows may be scaled to weigh examples. */
static void review_targets(struct feed *feed)
{
    const float *targets = feed->batch.targets;
    if (!targets || feed->model->loss == LOSS_SQUARED_ERROR)
        return;
    size_t count = feed->batch.count * model_classes(feed->model);
    for (size_t i = 0; i < count && !feed->warned_of_targets; i++) {
        feed->warned_of_targets = targets[i] < 0 || targets[i] > 1;
        if (feed->warned_of_targets)
            log_warning("a label is %g, but a cross-entropy expects labels from 0 to 1",
                        targets[i]);
    }
}

/* Takes in what millrace_next gave. */
static enum status take(struct feed *feed, enum millrace_status status,
                        const struct millrace_batch *next, const struct millrace_error *error,
                        struct error *err)
{
    if (status < MILLRACE_OK)
        return feed_error(status, error, err);

    feed->epoch_ended = status != MILLRACE_OK;
    if (feed->epoch_ended)
        return STATUS_OK;
    const struct millrace_array *images = next->arrays[IMAGE_FIELD];
    feed->batch.count = next->count;
    feed->batch.global_count = next->global_count;
    feed->batch.image_type = images->dtype == MILLRACE_UINT8 ? DTYPE_UINT8 : DTYPE_FLOAT32;
    feed->batch.images = feed->rows ? feed->rows : images->data;
    if (feed->rows)
        pack_inputs(feed, next);
    const struct millrace_array *truth = feed->labelled ? next->arrays[feed->inputs] : NULL;
    feed->batch.labels = truth && truth->dtype == MILLRACE_INT32 ? truth->data : NULL;
    feed->batch.targets = truth && truth->dtype == MILLRACE_FLOAT32 ? truth->data : NULL;
    review_targets(feed);
    draw_keys(feed, next);
    feed->places = next->places;
    return STATUS_OK;
}

static enum status fetch(struct feed *feed, struct error *err)
{
    const struct millrace_batch *next = NULL;
    struct millrace_error error;
    wait_on(feed->reader);
    enum millrace_status status = millrace_next(feed->reader, &next, &error);
    wait_on(NULL);
    return take(feed, status, next, &error, err);
}

enum status feed_open(const struct model *model, const struct image_job *job,
                      const struct millrace_options *options, struct feed **out, struct error *err)
{
    struct feed *feed = ALLOC(struct feed);
    float divisor = options->fields[IMAGE_FIELD].divisor;
    feed->batch.divisor = divisor != 0 ? divisor : 1;
    feed->model = model;
    feed->inputs = model_input_count(model);
    if (feed->inputs > 1)
        feed->rows = ALLOC_ARRAY(float, shape_size(model->input) * options->batch_size);
    feed->seed = options->seed;
    feed->batch.keys = feed->keys = ALLOC_ARRAY(uint64_t, options->batch_size);
    feed->labelled = options->field_count > feed->inputs;
    feed->holding = true;

    struct millrace_error error;
    struct image_start start = {.waiting_on = wait_on};
    enum millrace_status status = image_job_start(job, options, &start, &error);
    feed->reader = start.reader;
    enum status st = take(feed, status, start.batch, &error, err);
    bool resuming = options->position_size > 0;
    /* The options passed millrace_open, so what is invalid now is the position or the listing. */
    if (st == STATUS_INVALID && feed->reader && (resuming || options->listing.files > 0))
        st = err->status = STATUS_CHANGED;
    if (st == STATUS_OK &&
        (status = millrace_get_listing(feed->reader, &feed->listing, &error)) != MILLRACE_OK)
        st = feed_error(status, &error, err);
    if (st != STATUS_OK) {
        feed_close(feed);
        return st;
    }
    *out = feed;
    return STATUS_OK;
}

void feed_close(struct feed *feed)
{
    if (!feed)
        return;
    if (feed->reader)
        millrace_close(feed->reader);
    free(feed->keys);
    free(feed->rows);
    free(feed);
}

enum status feed_next(struct feed *feed, const struct batch **batch, struct error *err)
{
    if (!feed->holding && fetch(feed, err) != STATUS_OK)
        return error_status(err);
    feed->holding = false;
    *batch = feed->epoch_ended ? NULL : &feed->batch;
    return STATUS_OK;
}

const uint64_t *feed_places(const struct feed *feed)
{
    return feed->places;
}

size_t feed_position(struct feed *feed, uint8_t position[MILLRACE_POSITION_BYTES_MAX])
{
    return millrace_position(feed->reader, position);
}

struct millrace_listing feed_listing(const struct feed *feed)
{
    return feed->listing;
}

bool feed_estimate(struct feed *feed, uint64_t *records)
{
    return millrace_estimate(feed->reader, records);
}
