/* image.h: a view of pixels, a row after a row, with each pixel's channels side by side.
 * A view owns nothing, and is passed and copied freely. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/array/dtype.h"

enum {
    /* No image is decoded or made with more pixels than this: 11,585 x 11,585, or 134 million. */
    IMAGE_PIXELS_MAX = 1 << 27,
};

struct image {
    void *data;
    size_t stride; /* bytes from the start of one row to the start of the next */
    uint32_t height;
    uint32_t width;
    uint32_t channels;
    enum dtype type; /* uint8, uint16 or float32 */
};

/* A rectangle of whole pixels. */
struct image_window {
    uint32_t top;
    uint32_t left;
    uint32_t height;
    uint32_t width;
};

static inline size_t image_pixel_bytes(const struct image *image)
{
    return image->channels * dtype_size(image->type);
}

/* Without any gap before the next row. */
static inline size_t image_row_bytes(const struct image *image)
{
    return image->width * image_pixel_bytes(image);
}

static inline void *image_row(const struct image *image, size_t y)
{
    return (uint8_t *)image->data + y * image->stride;
}

/* A view with no gaps between its rows. */
static inline struct image image_packed(void *data, uint32_t height, uint32_t width,
                                        uint32_t channels, enum dtype type)
{
    struct image image = {data, 0, height, width, channels, type};
    image.stride = image_row_bytes(&image);
    return image;
}

static inline bool image_window_fits(struct image_window window, uint32_t height, uint32_t width)
{
    return (uint64_t)window.top + window.height <= height &&
           (uint64_t)window.left + window.width <= width;
}

/* The same pixels, seen through a window that fits. */
static inline struct image image_view(const struct image *image, struct image_window window)
{
    struct image view = *image;
    view.data = (uint8_t *)image_row(image, window.top) + window.left * image_pixel_bytes(image);
    view.height = window.height;
    view.width = window.width;
    return view;
}
