/* bmp_layout.h: how a BMP file stores its pixels, from any version of its header. */
#pragma once

#include "common/format/image/header.h"

enum bmp_compression {
    BMP_PLAIN,
    BMP_RUNS_OF_8,
    BMP_RUNS_OF_4,
    BMP_BIT_FIELDS,
};

struct bmp_layout {
    uint32_t height, width, bits, compression;
    bool top_first;
    size_t pixels_at;
    struct image_palette palette;
    uint32_t masks[4]; /* of red, green, blue and alpha, in a pixel of 16 bits or more */
};

/* Plenty of text starts with "BM", so the size of the header must make sense too. */
bool bmp_sniff(struct span encoded);

/* TensorFlow reads only the plain kinds, and ignores their palettes and masks. */
MUST_USE enum status bmp_read_layout(struct span encoded, bool as_tensorflow,
                                     struct bmp_layout *layout, struct error *err);
