/* image_job.h: the two fields with which our programs read images and labels, and the start of such
 * a job, which finds out whether the images are encoded. */
#pragma once

#include "client/millrace.h"
#include "common/base/error.h"
#include "common/program/transform.h"

enum {
    IMAGE_FIELD,
    LABEL_FIELD,
    IMAGE_JOB_FIELDS
};

struct image_shape {
    uint32_t height, width, channels;
};

/* It points into itself, so it must stay where it was described. */
struct image_job {
    struct millrace_field fields[IMAGE_JOB_FIELDS];
    struct image_shape shape; /* of a batch's images */
    bool channels_first;
    bool may_be_encoded; /* though the image's field is a list of pixels */
    bool greys;          /* encoded images would be given one channel, unasked */
    char pixel_steps[TRANSFORM_TEXT_BYTES_MAX + 1], encoded_steps[TRANSFORM_TEXT_BYTES_MAX + 1];
};

/* Completes a job whose `fields` and `may_be_encoded` are set. `steps`, which may be NULL, follow
 * whatever makes an image of the `stored` shape, unless they begin by making one themselves.
 * Encoded images may have any size if the steps give them one. */
MUST_USE enum status image_job_transform(struct image_job *job, struct image_shape stored,
                                         const char *steps, struct error *err);

/* Whether `steps`, which may be NULL, leave pixels that need no dividing. */
bool image_steps_scale(const char *steps);
bool image_steps_put_channels_first(const char *steps);
/* Whether they begin by decoding. */
bool image_steps_decode(const char *steps);

/* The outcome of image_job_start. */
struct image_start {
    struct millrace_reader *reader; /* NULL if the options were refused; the caller closes it */
    const struct millrace_batch *batch;
    /* Set by the caller, or NULL. Told of each reader before a wait on it, and NULL after. */
    void (*waiting_on)(struct millrace_reader *reader);
};

/* As millrace_open and then the first millrace_next. `options` has the job's fields, or the first.
 */
enum millrace_status image_job_start(const struct image_job *job,
                                     const struct millrace_options *options,
                                     struct image_start *start, struct millrace_error *error);

/* Has the tier sample the records. The caller frees *schema. */
enum millrace_status image_job_sample(const struct millrace_options *options,
                                      void (*waiting_on)(struct millrace_reader *),
                                      struct millrace_schema **schema,
                                      struct millrace_error *error);
/* NULL if the schema lacks it. */
const struct millrace_feature *image_job_feature(const struct millrace_schema *schema,
                                                 const char *name);
