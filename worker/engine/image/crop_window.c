#include "worker/engine/image/crop_window.h"

#include <math.h>

enum {
    INCEPTION_ATTEMPTS = 10
};

struct image_window crop_window_centre(uint32_t height, uint32_t width, uint32_t crop_height,
                                       uint32_t crop_width)
{
    return (struct image_window){(height - crop_height) / 2, (width - crop_width) / 2, crop_height,
                                 crop_width};
}

struct image_window crop_window_anywhere(struct random *random, uint32_t height, uint32_t width,
                                         uint32_t crop_height, uint32_t crop_width)
{
    uint32_t top = (uint32_t)random_below(random, (uint64_t)height - crop_height + 1);
    uint32_t left = (uint32_t)random_below(random, (uint64_t)width - crop_width + 1);
    return (struct image_window){top, left, crop_height, crop_width};
}

static double between(struct random *random, double least, double most)
{
    return least + (most - least) * random_float(random);
}

struct image_window crop_window_inception(struct random *random, uint32_t height, uint32_t width,
                                          const struct crop_ranges *ranges)
{
    for (int attempt = 0; attempt < INCEPTION_ATTEMPTS; attempt++) {
        double area = between(random, ranges->area_least, ranges->area_most) * height * width;
        double ratio = exp(between(random, log(ranges->ratio_least), log(ranges->ratio_most)));
        double crop_height = round(sqrt(area / ratio)), crop_width = round(sqrt(area * ratio));
        if (crop_height >= 1 && crop_height <= height && crop_width >= 1 && crop_width <= width)
            return crop_window_anywhere(random, height, width, (uint32_t)crop_height,
                                        (uint32_t)crop_width);
    }
    return crop_window_largest(height, width, ranges);
}

static uint32_t side_within(double side, uint32_t most)
{
    return (uint32_t)fmin(fmax(round(side), 1), most);
}

struct image_window crop_window_largest(uint32_t height, uint32_t width,
                                        const struct crop_ranges *ranges)
{
    return crop_window_centre(height, width, side_within(width / ranges->ratio_least, height),
                              side_within(height * ranges->ratio_most, width));
}
