#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "trainer/model/model.h"

static struct fill default_fill(const struct layer *layer, enum weight_role role)
{
    if (role == WEIGHT_BIAS || role == WEIGHT_MEAN)
        return (struct fill){FILL_CONSTANT, 0, 0};
    if (layer->kind == LAYER_BATCH_NORM)
        return (struct fill){FILL_CONSTANT, 1, 0};
    size_t area = layer->window_height * layer->window_width;
    size_t fans = area * (layer->input.channels + layer->units);
    return (struct fill){FILL_UNIFORM, 0, sqrtf(6.0F / (float)fans)};
}

/* Box and Muller's. */
static float draw_normal(struct random *random)
{
    float radius = sqrtf(-2 * logf(1 - random_float(random)));
    return radius * cosf(2 * (float)M_PI * random_float(random));
}

static float draw(enum fill_kind kind, struct random *random)
{
    if (kind == FILL_CONSTANT)
        return 0;
    if (kind == FILL_UNIFORM)
        return 2 * random_float(random) - 1;
    float value = draw_normal(random);
    while (kind == FILL_TRUNCATED_NORMAL && fabsf(value) > 2)
        value = draw_normal(random);
    return value;
}

void model_initialize(const struct model *model, uint64_t seed, float *parameters)
{
    /* Keeps these streams apart from those that shuffle records under the same seed. */
    static const uint64_t weights_key = 0x77656967687473;

    memset(parameters, 0, model->buffer_floats * sizeof(float));
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        struct random random = {random_derive(random_derive(seed, weights_key), i)};
        for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
            struct range range = layer_weights(layer, role);
            struct fill fill = layer->fills[role];
            if (range.count > 0 && fill.kind == FILL_DEFAULT)
                fill = default_fill(layer, role);
            for (size_t at = 0; at < range.count; at++)
                parameters[range.first + at] = fill.centre + draw(fill.kind, &random) * fill.spread;
        }
    }
}
