/* parsed.h: the inside of a transform, for the modules of this folder. */
#pragma once

#include "common/program/step.h"
#include "common/program/transform.h"

enum {
    FINISH_TABLE_ENTRIES = 256
};

struct transform {
    struct transform_input input;
    struct transform_output output;
    struct step *steps;
    size_t step_count;
    size_t first_finish; /* the steps from here on move no pixel */

    /* Of the image that those steps get. */
    uint32_t height, width, channels;
    bool channels_first, has_finish;
    float (*finish_tables)[FINISH_TABLE_ENTRIES]; /* for uint8: one for each channel */
};

/* Gives a checked transform whatever transform_finish needs. */
void finish_prepare(struct transform *transform);
