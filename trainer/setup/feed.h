/* feed.h: one data set's batches from the tier, as a back end takes them. */
#pragma once

#include "client/image_job.h"
#include "trainer/backend/backend.h"

struct feed;

/* `options` has a field for each of the model's inputs, and then perhaps the label's. This waits
 * for the first batch, so that a wrong path or an empty data set is found before any training.
 * STATUS_CHANGED means that the options' position or listing is for other data. */
MUST_USE enum status feed_open(const struct model *model, const struct image_job *job,
                               const struct millrace_options *options, struct feed **out,
                               struct error *err);
void feed_close(struct feed *feed);

/* *batch holds until the next call. It is NULL at the end of each epoch. */
MUST_USE enum status feed_next(struct feed *feed, const struct batch **batch, struct error *err);

/* The place in the epoch of each of the last batch's records. */
const uint64_t *feed_places(const struct feed *feed);
/* As millrace_position. It covers the first batch from the time of opening. */
size_t feed_position(struct feed *feed, uint8_t position[MILLRACE_POSITION_BYTES_MAX]);

struct millrace_listing feed_listing(const struct feed *feed);

/* Records in an epoch: a guess, or 0, until this returns true. */
bool feed_estimate(struct feed *feed, uint64_t *records);

/* Has the tier describe the options' data. A stop signal ends the wait. The caller frees *schema.
 */
MUST_USE enum status feed_sample(const struct millrace_options *options,
                                 struct millrace_schema **schema, struct error *err);
/* The error for a whole pass that gave no rank an example. */
MUST_USE enum status feed_refuse_empty_pass(struct error *err);
/* One of libmillrace's failures as one of ours. */
MUST_USE enum status feed_error(enum millrace_status status, const struct millrace_error *error,
                                struct error *err);
