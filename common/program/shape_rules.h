/* shape_rules.h: the parts of shape inference that kernels repeat, for sizes that depend on the
 * record. */
#pragma once

#include "common/program/node.h"

/* A step's attributes of these names. Those that it lacks are 0. */
struct crop {
    uint32_t top, left, height, width, padding;
};

struct crop crop_of(const struct node *node);
/* Fails if an image of this size cannot give it. */
MUST_USE enum status crop_check_fit(const struct crop *crop, uint32_t height, uint32_t width,
                                    struct error *err);
/* One side, once the shorter is `size`. Past any limit, it is still past it. */
uint32_t shape_scaled_side(uint32_t size, uint32_t side, uint32_t other_side);
