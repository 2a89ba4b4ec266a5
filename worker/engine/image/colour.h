/* colour.h: changing the values of pixels, each by itself. */
#pragma once

#include "common/format/image/image.h"

/* Sets each value to `value * scales[c] + offsets[c]` for its channel c. To normalise, these are
 * 1 / deviation and -mean / deviation. The images have the same size and channels, and any types;
 * integers are rounded and clamped. They are the same image, or do not overlap. */
void image_rescale(const struct image *from, const struct image *to, const float *scales,
                   const float *offsets);

/* Copies the values to another type, keeping their range; integers are rounded and clamped. */
void image_convert(const struct image *from, const struct image *to);
