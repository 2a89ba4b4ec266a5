#include "tests/support/test_image.h"

#include <string.h>

#include "common/base/alloc.h"

struct image test_image_noise(struct random *random, uint32_t height, uint32_t width,
                              uint32_t channels, enum dtype type)
{
    struct image image = image_packed(NULL, height, width, channels, type);
    image.stride += dtype_size(type) * random_below(random, 4);
    size_t bytes = (height - 1) * image.stride + image_row_bytes(&image);
    image.data = alloc_bytes(bytes);
    if (type == DTYPE_FLOAT32)
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)image.data)[i] = 255 * random_float(random);
    else
        for (size_t i = 0; i < bytes; i++)
            ((uint8_t *)image.data)[i] = (uint8_t)random_next(random);
    return image;
}

double test_image_value(const struct image *image, size_t y, size_t x, size_t channel)
{
    const void *row = image_row(image, y);
    size_t index = x * image->channels + channel;
    return image->type == DTYPE_UINT8    ? ((const uint8_t *)row)[index]
           : image->type == DTYPE_UINT16 ? ((const uint16_t *)row)[index]
                                         : (double)((const float *)row)[index];
}

bool test_image_equal(const struct image *a, const struct image *b)
{
    for (size_t y = 0; y < a->height; y++)
        if (memcmp(image_row(a, y), image_row(b, y), image_row_bytes(a)) != 0)
            return false;
    return true;
}
