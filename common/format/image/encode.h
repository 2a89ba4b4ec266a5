/* encode.h: pixels to a PNG file's bytes. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/format/image/image.h"

/* Takes uint8 with 1 to 4 channels, and appends to `out`. */
MUST_USE enum status image_encode_png(const struct image *image, struct bytes *out,
                                      struct error *err);
