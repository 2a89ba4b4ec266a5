#include "trainer/model/weight_shape.h"

struct weight_shape weight_shape(const struct layer *layer, enum weight_role role)
{
    if (role != WEIGHT_KERNEL || layer->kind == LAYER_BATCH_NORM)
        return (struct weight_shape){1, {layer->output.channels}};
    if (layer->kind == LAYER_DENSE)
        return (struct weight_shape){2, {layer->input.channels, layer->units}};
    return (struct weight_shape){
        4, {layer->window_height, layer->window_width, layer->input.channels, layer->units}};
}

const char *weight_name(const struct layer *layer, enum weight_role role)
{
    static const char *const names[WEIGHT_ROLES] = {"gamma", "beta", "moving_mean",
                                                    "moving_variance"};
    if (layer->kind == LAYER_BATCH_NORM)
        return names[role];
    return role == WEIGHT_KERNEL ? "kernel" : "bias";
}
