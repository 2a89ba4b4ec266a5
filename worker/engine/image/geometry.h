/* geometry.h: moving pixels without changing them. To crop, copy an image_view.
 * `from` and `to` have the same type and channels, and do not overlap. */
#pragma once

#include "common/format/image/image.h"

struct image_flips {
    bool left_right;
    bool up_down;
};

/* What lies beyond the edges of `a b c d`. The first four have Keras' names. */
enum image_fill_mode {
    IMAGE_FILL_CONSTANT, /* k k k | a b c d | k k k */
    IMAGE_FILL_REFLECT,  /* c b a | a b c d | d c b, which NumPy calls symmetric */
    IMAGE_FILL_WRAP,     /* b c d | a b c d | a b c */
    IMAGE_FILL_NEAREST,  /* a a a | a b c d | d d d, which NumPy calls edge */
    IMAGE_FILL_MIRROR,   /* d c b | a b c d | c b a, which NumPy and torchvision call reflect */
};

struct image_fill {
    enum image_fill_mode mode;
    float value; /* k, for every channel; rounded and clamped for an image of integers */
};

/* Both have the same size. */
void image_copy(const struct image *from, const struct image *to, struct image_flips flips);

/* Puts the first pixel of `from` at (top, left) of `to`, and fills the rest. Whatever falls outside
 * `to` is cut off, so this pads, crops, or both. `from` is not empty. */
void image_place(const struct image *from, const struct image *to, int64_t top, int64_t left,
                 struct image_fill fill);

/* Writes each channel as a packed plane of its own, one after another. */
void image_to_planes(const struct image *from, void *planes);
