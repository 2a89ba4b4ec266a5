/* crop_window.h: choosing what to crop from an image that is not empty.
 * Records are augmented alike in every release, so what is drawn from a seed can never change. */
#pragma once

#include "common/base/random.h"
#include "common/format/image/image.h"

/* Each range has 0 < least <= most. */
struct crop_ranges {
    double area_least, area_most;   /* as a part of the image's; usually 0.08 and 1 */
    double ratio_least, ratio_most; /* width to height; usually 3/4 and 4/3 */
};

/* For these two, the crop is no larger than the image. An odd pixel is left below and right. */
struct image_window crop_window_centre(uint32_t height, uint32_t width, uint32_t crop_height,
                                       uint32_t crop_width);
struct image_window crop_window_anywhere(struct random *random, uint32_t height, uint32_t width,
                                         uint32_t crop_height, uint32_t crop_width);

/* The Inception crop, distributed as torchvision's RandomResizedCrop: a uniform area and a
 * log-uniform ratio. After ten that do not fit, it is crop_window_largest. */
struct image_window crop_window_inception(struct random *random, uint32_t height, uint32_t width,
                                          const struct crop_ranges *ranges);
/* The largest window in the centre whose ratio is in range. */
struct image_window crop_window_largest(uint32_t height, uint32_t width,
                                        const struct crop_ranges *ranges);
