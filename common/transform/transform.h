/* transform.h: what is done to a field's value in each record, written as steps:
 *
 *     decode_image(channels=3) | random_resized_crop(224, 224) | random_flip
 *
 * This parses and checks the text and links no codec; runner.h runs it. A transform never changes
 * once parsed, so threads may share it.
 *
 * Arguments go by position or by name. Each is a number, a word, or a list such as [0.08, 1].
 * Those below with a value have it as their default. Images are [height, width, channels].
 *
 * To begin an image
 *   decode_image(channels=3, height=0, width=0, dtype=uint8|uint16, dct=fast|accurate,
 *                fancy_upscaling=true, reduce=false, key=0)   also as decode_jpeg and decode_png;
 *       with a height and width, every image must have them; `reduce` lets a JPEG that is about
 *       to be resized be decoded at a smaller scale
 *   reshape(height, width, channels=1, dtype=auto|uint8|uint16|float32, key=0)
 *       for raw bytes, or a list of numbers. Fields with one key above 0 get the same random draws
 *
 * To move pixels, where METHOD is bilinear|nearest|antialias, FILL reflect|constant|nearest|wrap
 *   resize(height, width, method=METHOD)
 *   resize_shorter(size, method=METHOD)                  keeps the aspect ratio
 *   crop(top, left, height, width)
 *   center_crop(height, width)                           pads an image that is smaller
 *   random_crop(height, width, padding=0, value=0)
 *   random_resized_crop(height, width, area=[0.08, 1], ratio=[0.75, 1.3333], method=METHOD)
 *   flip(axis=horizontal|vertical)
 *   random_flip(axis=horizontal|vertical, probability=0.5)
 *   pad(top, left=top, bottom=top, right=left, value=0)
 *   rotate(degrees, fill=FILL, value=0, method=bilinear|nearest)   counter-clockwise
 *   random_rotate(degrees, ...)   D is short for [-D, D]
 *   zoom(factor, fill=FILL, value=0, method=bilinear|nearest)      above 1 magnifies
 *   random_zoom(factor, ...)   F is short for [1 - F, 1 + F]
 *
 * To finish, after all of those. The first three give float32, but are done by the client, so
 * that pixels cross the wire as they were.
 *   scale(divisor=255, offset=0)                         x / divisor + offset
 *   normalize(mean, std)                                 (x - mean) / std; one, or one a channel
 *   to_float
 *   channels_first
 *
 * For a whole number from 0 to depth - 1
 *   one_hot(depth)                                       float32 [depth]
 *
 * The result must have one shape for all records. Without augmentation (millrace_options'
 * no_augment) random crops are centred, and the other random steps do nothing.
 *
 * A field's source, raw_dtype and elements describe the input. Its array has the result's shape,
 * and the field's dtype, or with a dtype of 0 the result's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/data/dtype.h"

enum {
    TRANSFORM_TEXT_BYTES_MAX = 4096,
    TRANSFORM_STEPS_MAX = 32,
    TRANSFORM_RANK_MAX = 3,
    TRANSFORM_ROW_BYTES_MAX = 1 << 28,
};

/* A record's value before the first step. */
struct transform_input {
    bool is_string; /* one bytes value of any length; else `elements` values of `dtype` */
    enum dtype dtype;
    uint32_t elements;
};

/* A record's value after the last. */
struct transform_output {
    enum dtype dtype;
    enum dtype sent_dtype; /* of the rows that workers send */
    uint32_t rank, shape[TRANSFORM_RANK_MAX];
    uint32_t elements;
};

struct transform;

/* The message names the step and the cause. */
MUST_USE enum status transform_parse(const char *text, struct transform_input input,
                                     struct transform **out, struct error *err);
void transform_destroy(struct transform *transform);

const struct transform_output *transform_output(const struct transform *transform);

static inline size_t transform_sent_bytes(const struct transform *transform)
{
    const struct transform_output *output = transform_output(transform);
    return output->elements * dtype_size(output->sent_dtype);
}

/* Whether there is arithmetic for the client to do. If not, sent rows only change their dtype. */
bool transform_has_finish(const struct transform *transform);
/* Does it to a row as it was sent, which need not be aligned. */
void transform_finish(const struct transform *transform, float *out, const void *row);
