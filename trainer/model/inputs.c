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

const char *axes_format(const uint64_t *sizes, size_t rank, char text[AXES_TEXT_BYTES])
{
    snprintf(text, AXES_TEXT_BYTES, "1");
    for (size_t i = 0, at = 0; i < rank && at < AXES_TEXT_BYTES; i++)
        at +=
            (size_t)snprintf(text + at, AXES_TEXT_BYTES - at, "%s%" PRIu64, i ? "x" : "", sizes[i]);
    return text;
}
