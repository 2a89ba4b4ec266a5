/* initializer.h: Keras' initializers, as fills. Their own seeds give way to the run's. */
#pragma once

#include "trainer/keras/options.h"
#include "trainer/model/model.h"

enum fan_mode {
    FAN_NONE,
    FAN_IN,
    FAN_OUT,
    FAN_AVERAGE
};

/* Zeroed, it is the layer's default. */
struct initializer {
    struct fill fill;
    enum fan_mode mode; /* with one, the spread is yet to be found from `scale` and the fans */
    float scale;
};

struct initializer initializer_take(struct options *options, const char *key);
/* For a layer whose shapes are settled. */
struct fill initializer_fill(struct initializer initializer, const struct layer *layer,
                             enum weight_role role);
