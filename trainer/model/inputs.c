#include "trainer/model/inputs.h"

#include <inttypes.h>
#include <stdio.h>

size_t model_input_count(const struct model *model)
{
    size_t count = 0;
    while (count < model->layer_count && model->layers[count].kind == LAYER_INPUT)
        count++;
    return count ? count : 1;
}

struct model_input model_input(const struct model *model, size_t index)
{
    const struct layer *layer = &model->layers[index];
    bool is_whole = layer->kind != LAYER_INPUT;
    size_t value = is_whole ? 0 : index + 1;
    struct shape shape = model_value_shape(model, value);
    struct model_input input = {.name = is_whole ? model->input_name : layer->name,
                                .first_value = is_whole ? 0 : layer->first_value,
                                .values = shape_size(shape),
                                .rank = model_value_rank(model, value)};
    for (size_t i = 0; i < input.rank; i++)
        input.sizes[i] = shape_axis(shape, SHAPE_AXES - input.rank + i);
    return input;
}

static size_t long_axes(const uint64_t *sizes, size_t rank)
{
    size_t count = 0;
    for (size_t i = 0; i < rank; i++)
        count += sizes[i] != 1;
    return count;
}

/* In floating point, where a file's numbers cannot wrap round. */
static double product(const uint64_t *sizes, size_t rank)
{
    double values = 1;
    for (size_t i = 0; i < rank; i++)
        values *= (double)sizes[i];
    return values;
}

bool axes_fit(const uint64_t *a, size_t a_rank, const uint64_t *b, size_t b_rank)
{
    size_t a_long = long_axes(a, a_rank), b_long = long_axes(b, b_rank);
    if (a_long <= 1 || b_long <= 1)
        return product(a, a_rank) == product(b, b_rank);
    if (a_long != b_long)
        return false;
    for (size_t i = 0; i < a_long; i++) {
        while (*a == 1)
            a++;
        while (*b == 1)
            b++;
        if (*a++ != *b++)
            return false;
    }
    return true;
}

const char *axes_format(const uint64_t *sizes, size_t rank, char text[AXES_TEXT_BYTES])
{
    snprintf(text, AXES_TEXT_BYTES, "1");
    for (size_t i = 0, at = 0; i < rank && at < AXES_TEXT_BYTES; i++)
        at +=
            (size_t)snprintf(text + at, AXES_TEXT_BYTES - at, "%s%" PRIu64, i ? "x" : "", sizes[i]);
    return text;
}
