/* step.h: one step of a transform, with its arguments checked and its defaults filled in. */
#pragma once

#include <stdint.h>

#include "common/program/syntax.h"

/* In the order in which their groups may come. */
enum step_kind {
    STEP_DECODE,
    STEP_RESHAPE,
    STEP_ONE_HOT,

    STEP_RESIZE,
    STEP_RESIZE_SHORTER,
    STEP_CROP,
    STEP_CENTER_CROP,
    STEP_RANDOM_CROP,
    STEP_RANDOM_RESIZED_CROP,
    STEP_FLIP,
    STEP_RANDOM_FLIP,
    STEP_PAD,
    STEP_ROTATE,
    STEP_RANDOM_ROTATE,
    STEP_ZOOM,
    STEP_RANDOM_ZOOM,

    STEP_SCALE,
    STEP_NORMALIZE,
    STEP_TO_FLOAT,
    STEP_CHANNELS_FIRST,

    STEP_FIRST_MOVE = STEP_RESIZE,
    STEP_FIRST_FINISH = STEP_SCALE,
};

/* Each numbers the words that its argument takes. */
enum step_method {
    METHOD_BILINEAR,
    METHOD_NEAREST,
    METHOD_ANTIALIAS,
};
enum step_fill {
    STEP_FILL_REFLECT,
    STEP_FILL_CONSTANT,
    STEP_FILL_NEAREST,
    STEP_FILL_WRAP,
};
enum step_axis {
    AXIS_HORIZONTAL,
    AXIS_VERTICAL,
};
enum step_dct {
    DCT_FAST,
    DCT_ACCURATE,
};
enum step_palette {
    PALETTE_AUTO,
    PALETTE_INDICES,
    PALETTE_GREY,
};
enum step_dtype {
    STEP_UINT8,
    STEP_UINT16,
    STEP_FLOAT32,
    STEP_AUTO,
};

struct range {
    double low, high;
};

/* The members are named as the arguments are. A step has only those that it takes. */
struct step {
    enum step_kind kind;
    const char *name;
    uint32_t height, width, channels, size, depth, key;
    uint32_t top, left, bottom, right, padding;
    uint32_t method, fill, axis, dct, dtype, fancy_upscaling, reduce, palette;
    bool dtype_is_given;
    double value, probability, divisor, offset;
    struct range area, ratio, degrees, factor;
    struct numbers mean, std;
};

MUST_USE enum status step_from_call(const struct call *call, struct step *step, struct error *err);

/* Fails if the step is a crop that an image of this size cannot give. */
MUST_USE enum status step_check_fit(const struct step *step, uint32_t height, uint32_t width,
                                    struct error *err);
/* What resize_shorter makes of one side. Past any limit, it is still past it. */
uint32_t step_scaled_side(const struct step *step, uint32_t side, uint32_t other_side);
