/* parsed.h: the inside of a transform, for this folder and for the engine's front end. */
#pragma once

#include "common/program/schema.h"
#include "common/program/transform.h"

enum {
    FINISH_TABLE_ENTRIES = 256
};

struct transform {
    struct transform_input input;
    struct transform_output output;
    const struct schema *schemas[TRANSFORM_STEPS_MAX];
    struct node nodes[TRANSFORM_STEPS_MAX];
    size_t step_count;
    size_t first_finish; /* the steps from here on change no size */

    /* Of the image that those steps get. */
    uint32_t height, width, channels;
    bool channels_first;
    struct finish_pass *passes;
    size_t pass_count;
    float (*finish_tables)[FINISH_TABLE_ENTRIES]; /* for uint8: one for each channel */
};

/* Checks the order of the steps, and infers the result's dtype and shape. */
MUST_USE enum status shape_infer(struct transform *transform, struct error *err);

/* Checks one of the client's steps, and adds its arithmetic. */
MUST_USE enum status finish_add(struct transform *transform, const struct node *node,
                                struct error *err);
/* Gives a checked transform whatever else transform_finish needs. */
void finish_prepare(struct transform *transform);
