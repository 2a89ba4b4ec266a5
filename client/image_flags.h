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

/* What the divisor follows from. */
enum divisor_basis {
    DIVISOR_FIXED, /* a flag, a transform or a model */
    DIVISOR_FOR_INTEGERS,
    DIVISOR_FOR_FLOATS,
};

struct image_flags {
    struct string_list data;
    const char *image_feature, *label_feature;
    const char *image_shape, *transform; /* the transform may be NULL */
    int image_type, label_type, image_raw_type, label_raw_type;
    double divisor; /* 0 until it is given or applied */
    enum divisor_basis divisor_basis;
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

void image_flags_free(struct image_flags *image);

/* Has `options` read all of `data`, which they borrow. It may be empty. */
void image_flags_set_data(struct millrace_options *options, const struct string_list *data);

/* Whether they describe pixels that are stored as floats. */
bool image_flags_hold_floats(const struct image_flags *image);
/* Sets the default divisor for pixels of that kind. */
void image_flags_pick_divisor(struct image_flags *image, bool floats);

/* After parsing, describes the job in `options`, which then borrows from `image`: float32 images,
 * int32 labels, notices to the log. A failure is wrong usage. */
MUST_USE enum status image_flags_apply(struct image_flags *image, struct millrace_options *options,
                                       struct error *err);

/* After image_flags_apply, describes the same records under other `steps`, which may be NULL. */
MUST_USE enum status image_flags_describe(const struct image_flags *image, const char *steps,
                                          struct image_job *job, struct error *err);
