#include "trainer/run/feed.h"

#include "common/base/alloc.h"
#include "trainer/stop.h"

struct feed {
    struct millrace_reader *reader;
    struct batch batch;
    const uint64_t *places;
    bool labelled, epoch_ended;
    bool holding; /* `batch` has been fetched and not yet handed out */
};

static enum status reader_error(enum millrace_status status, const struct millrace_error *error,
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

/* A signal that came before the wait must end it too. */
static void wait_on(struct millrace_reader *reader)
{
    struct error unused;
    stop_interrupts(reader);
    if (reader && stop_check(&unused) != STATUS_OK)
        millrace_interrupt(reader);
}

/* Takes in what millrace_next gave. */
static enum status take(struct feed *feed, enum millrace_status status,
                        const struct millrace_batch *next, const struct millrace_error *error,
                        struct error *err)
{
    if (status < MILLRACE_OK)
        return reader_error(status, error, err);

    feed->epoch_ended = status != MILLRACE_OK;
    if (feed->epoch_ended)
        return STATUS_OK;
    const struct millrace_array *images = next->arrays[IMAGE_FIELD];
    feed->batch.count = next->count;
    feed->batch.global_count = next->global_count;
    feed->batch.image_type = images->dtype == MILLRACE_UINT8 ? IMAGE_UINT8 : IMAGE_FLOAT32;
    feed->batch.images = images->data;
    feed->batch.labels = feed->labelled ? next->arrays[LABEL_FIELD]->data : NULL;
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

enum status feed_open(const struct image_job *job, const struct millrace_options *options,
                      struct feed **out, struct error *err)
{
    struct feed *feed = ALLOC(struct feed);
    float divisor = options->fields[IMAGE_FIELD].divisor;
    feed->batch.divisor = divisor != 0 ? divisor : 1;
    feed->labelled = options->field_count > LABEL_FIELD;
    feed->holding = true;

    struct millrace_error error;
    struct image_start start = {.waiting_on = wait_on};
    enum millrace_status status = image_job_start(job, options, &start, &error);
    feed->reader = start.reader;
    enum status st = take(feed, status, start.batch, &error, err);
    bool resuming = options->position_size > 0;
    /* The options passed millrace_open, so what is invalid now is the position. */
    if (st == STATUS_INVALID && feed->reader && resuming)
        st = err->status = STATUS_CHANGED;
    if (st == STATUS_OK && feed->epoch_ended && !resuming)
        st = error_set(err, STATUS_BAD_DATA, "%s has no records", options->data);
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

bool feed_estimate(struct feed *feed, uint64_t *records)
{
    return millrace_estimate(feed->reader, records);
}
