#include "trainer/keras/initializer.h"

#include <float.h>

/* The deviation of a standard normal that is cut off at 2. */
#define TRUNCATED_DEVIATION 0.87962566F
#define USUAL_SPREAD 0.05F

struct named {
    const char *name;
    struct initializer initializer;
};

static const struct named known[] = {
    {"zeros", {.fill = {FILL_CONSTANT, 0, 0}}},
    {"zero", {.fill = {FILL_CONSTANT, 0, 0}}},
    {"ones", {.fill = {FILL_CONSTANT, 1, 0}}},
    {"one", {.fill = {FILL_CONSTANT, 1, 0}}},
    {"constant", {.fill = {FILL_CONSTANT, 0, 0}}},
    {"randomuniform", {.fill = {FILL_UNIFORM, 0, USUAL_SPREAD}}},
    {"uniform", {.fill = {FILL_UNIFORM, 0, USUAL_SPREAD}}},
    {"randomnormal", {.fill = {FILL_NORMAL, 0, USUAL_SPREAD}}},
    {"normal", {.fill = {FILL_NORMAL, 0, USUAL_SPREAD}}},
    {"truncatednormal", {.fill = {FILL_TRUNCATED_NORMAL, 0, USUAL_SPREAD}}},
    {"variancescaling", {{.kind = FILL_TRUNCATED_NORMAL}, FAN_IN, 1}},
    {"glorotuniform", {{.kind = FILL_UNIFORM}, FAN_AVERAGE, 1}},
    {"glorotnormal", {{.kind = FILL_TRUNCATED_NORMAL}, FAN_AVERAGE, 1}},
    {"heuniform", {{.kind = FILL_UNIFORM}, FAN_IN, 2}},
    {"henormal", {{.kind = FILL_TRUNCATED_NORMAL}, FAN_IN, 2}},
    {"lecununiform", {{.kind = FILL_UNIFORM}, FAN_IN, 1}},
    {"lecunnormal", {{.kind = FILL_TRUNCATED_NORMAL}, FAN_IN, 1}},
};

static void take_scaling(struct options *options, struct initializer *initializer)
{
    static const enum fill_kind kinds[] = {FILL_TRUNCATED_NORMAL, FILL_TRUNCATED_NORMAL,
                                           FILL_NORMAL, FILL_UNIFORM};
    initializer->scale = options_number(options, "scale", initializer->scale, 0, FLT_MAX);
    if (json_object_get(options->unread, "mode"))
        initializer->mode =
            FAN_IN + OPTIONS_CHOICE(options, "mode", "fan_in", "fan_out", "fan_avg");
    if (json_object_get(options->unread, "distribution"))
        initializer->fill.kind = kinds[OPTIONS_CHOICE(options, "distribution", "truncated_normal",
                                                      "normal", "untruncated_normal", "uniform")];
}

static void take_fill(struct options *options, struct fill *fill)
{
    if (fill->kind == FILL_CONSTANT) {
        fill->centre = options_number(options, "value", fill->centre, -FLT_MAX, FLT_MAX);
    } else if (fill->kind == FILL_UNIFORM) {
        float least = options_number(options, "minval", -USUAL_SPREAD, -FLT_MAX, FLT_MAX);
        float most = options_number(options, "maxval", USUAL_SPREAD, -FLT_MAX, FLT_MAX);
        *fill = (struct fill){FILL_UNIFORM, least / 2 + most / 2, most / 2 - least / 2};
    } else {
        fill->centre = options_number(options, "mean", 0, -FLT_MAX, FLT_MAX);
        fill->spread = options_number(options, "stddev", USUAL_SPREAD, 0, FLT_MAX);
    }
}

struct initializer initializer_take(struct options *options, const char *key)
{
    json_t *value = options_take(options, key);
    const char *name = json_is_string(value) ? json_string_value(value) : object_class(value);
    for (size_t i = 0; i < COUNT_OF(known) && object_is_built_in(value); i++) {
        if (!name_matches(name, known[i].name))
            continue;
        struct initializer initializer = known[i].initializer;
        struct options inner = options_open_inner(options, key, value);
        OPTIONS_IGNORE(&inner, "seed", "dtype");
        if (initializer.mode == FAN_NONE)
            take_fill(&inner, &initializer.fill);
        else
            take_scaling(&inner, &initializer);
        options_close(&inner);
        return initializer;
    }
    if (value)
        options_refuse(options, key, value);
    return (struct initializer){0};
}

struct fill initializer_fill(struct initializer initializer, const struct layer *layer,
                             enum weight_role role)
{
    struct fill fill = initializer.fill;
    if (initializer.mode == FAN_NONE)
        return fill;
    float in = (float)layer->output.channels, out = in;
    if (role == WEIGHT_KERNEL && layer->kind != LAYER_BATCH_NORM) {
        if (fill.kind == FILL_UNIFORM && initializer.mode == FAN_AVERAGE && initializer.scale == 1)
            return (struct fill){.kind = FILL_DEFAULT}; /* to the bit what --layers starts from */
        float area = (float)(layer->window_height * layer->window_width);
        in = area * (float)layer->input.channels;
        out = area * (float)layer->units;
    }
    float fan = initializer.mode == FAN_IN    ? in
                : initializer.mode == FAN_OUT ? out
                                              : (in + out) / 2;
    fill.spread = sqrtf(initializer.scale / fan);
    if (fill.kind == FILL_UNIFORM)
        fill.spread *= sqrtf(3);
    else if (fill.kind == FILL_TRUNCATED_NORMAL)
        fill.spread /= TRUNCATED_DEVIATION;
    return fill;
}
