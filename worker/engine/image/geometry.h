/* geometry.h: moving pixels without changing them. To crop, copy an image_view.
 * `from` and `to` have the same type and channels, and do not overlap. */
#pragma once

#include "common/format/image/image.h"

struct image_flips {
    bool left_right;
    bool up_down;
};

/* Both have the same size, and are not empty. */
void image_copy(const struct image *from, const struct image *to, struct image_flips flips);

/* Puts the first pixel of `from` at (top, left) of `to`, and fills the rest. Whatever falls outside
 * `to` is cut off, so this pads, crops, or both. `to` is packed. */
void image_place(const struct image *from, const struct image *to, int64_t top, int64_t left,
                 float value);

/* Writes each channel as a packed plane of its own, one after another. */
void image_to_planes(const struct image *from, void *planes);
