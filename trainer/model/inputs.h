/* inputs.h: the inputs that a model's example is made of, and the data that fits them. */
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

/* Whether rows of one shape can be taken for the other's. Axes of one do not count, and a flat row
 * fits any shape of its size. So 3x32x32 does not fit 32x32x3. */
bool axes_fit(const uint64_t *a, size_t a_rank, const uint64_t *b, size_t b_rank);
/* As "28x28x1", or "1" for a single value. Returns `text`. */
const char *axes_format(const uint64_t *sizes, size_t rank, char text[AXES_TEXT_BYTES]);
