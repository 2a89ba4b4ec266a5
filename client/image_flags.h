/* image_flags.h: the flags with which our programs describe a job of images and labels. */
#pragma once

#include "client/image_job.h"
#include "common/base/flags.h"
#include "common/net/credentials.h"

/* The values of --image_type. */
enum image_storage {
    IMAGE_STORAGE_INT64,
    IMAGE_STORAGE_FLOAT,
    IMAGE_STORAGE_BYTES,
    IMAGE_STORAGE_ENCODED,
    IMAGE_STORAGE_AUTO, /* int64 or encoded */
};

struct image_flags {
    const char *data;
    const char *image_feature, *label_feature;
    const char *image_shape, *transform; /* the transform may be NULL */
    int image_type, label_type, image_raw_type, label_raw_type;
    double divisor; /* 0 until it is given or applied */
    int64_t classes;
    int shuffle;
    int64_t seed, buffer_size, cycle_length, batch_size, prefetch_mb, skip_corrupt;
    double timeout_s;
    struct credential_settings access;

    /* Set by image_flags_apply. */
    struct image_shape stored;
    struct image_job job;
};

/* Sets the defaults and declares --images_labels (required), --batch_size, --timeout, and the
 * flags of the order, the features and access. Leaves a section open, so start another after it. */
void image_flags_declare(struct image_flags *image, struct flags *flags);

/* After parsing, describes the job in `options`, which then borrows from `image`: float32 images,
 * int32 labels, notices to the log. A failure is wrong usage. */
MUST_USE enum status image_flags_apply(struct image_flags *image, struct millrace_options *options,
                                       struct error *err);

/* After image_flags_apply, describes the same records under other `steps`, which may be NULL. */
MUST_USE enum status image_flags_describe(const struct image_flags *image, const char *steps,
                                          struct image_job *job, struct error *err);
