/* inputs.h: the inputs that a model's example is made of. */
#pragma once

#include "trainer/model/model.h"

enum {
    AXES_TEXT_BYTES = 200
};

struct model_input {
    const char *name; /* borrowed from the model, and perhaps empty */
    size_t first_value, values;
    size_t rank;
    uint64_t sizes[SHAPE_AXES]; /* the first `rank` */
};

size_t model_input_count(const struct model *model);
struct model_input model_input(const struct model *model, size_t index);

/* As "28x28x1", or "1" for a single value. Returns `text`. */
const char *axes_format(const uint64_t *sizes, size_t rank, char text[AXES_TEXT_BYTES]);
