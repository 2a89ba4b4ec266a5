/* test_image.h: images for unit tests. */
#pragma once

#include "common/base/random.h"
#include "common/format/image/image.h"

static const enum dtype TEST_IMAGE_TYPES[] = {DTYPE_UINT8, DTYPE_UINT16, DTYPE_FLOAT32};

/* Noise over the type's range, or from 0 to 255 for floats. Rows have a gap between them, and
 * nothing follows the last, so the sanitizers see any overrun. Release `data` with free(). */
struct image test_image_noise(struct random *random, uint32_t height, uint32_t width,
                              uint32_t channels, enum dtype type);

double test_image_value(const struct image *image, size_t y, size_t x, size_t channel);

/* For images of one size and type. */
bool test_image_equal(const struct image *a, const struct image *b);
