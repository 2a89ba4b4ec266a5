#include "worker/engine/image/geometry.h"

#include "common/base/error.h"
#include "common/base/minmax.h"
#include "worker/engine/image/pixels/values.h"
#include "worker/engine/strided.h"

void image_copy(const struct image *from, const struct image *to, struct image_flips flips)
{
    ASSERT(from->height == to->height && image_row_bytes(from) == image_row_bytes(to));
    int64_t size = (int64_t)image_pixel_bytes(from), bytes = size * from->width;
    int64_t step = flips.up_down ? -(int64_t)from->stride : (int64_t)from->stride;
    const uint8_t *in = image_row(from, flips.up_down ? to->height - 1 : 0);
    if (!flips.left_right)
        strided_copy(to->data, (int64_t)to->stride, in, step, to->height, bytes);
    for (uint32_t y = 0; flips.left_right && y < to->height; y++)
        strided_copy(image_row(to, y), size, in + y * step + bytes - size, -size, to->width, size);
}

void image_place(const struct image *from, const struct image *to, int64_t top, int64_t left,
                 float value)
{
    ASSERT(from->type == to->type && to->stride == image_row_bytes(to));
    float stored;
    int64_t size = (int64_t)dtype_size(to->type);
    values_store(&pixel_kernels_plain, &stored, to->type, &value, 1);
    strided_copy(to->data, size, (uint8_t *)&stored, 0,
                 (int64_t)to->height * to->width * to->channels, size);
    int64_t y = max_i64(top, 0), height = min_i64(top + from->height, to->height) - y;
    int64_t x = max_i64(left, 0), width = min_i64(left + from->width, to->width) - x;
    if (height <= 0 || width <= 0)
        return;
    struct image_window window = {(uint32_t)y, (uint32_t)x, (uint32_t)height, (uint32_t)width};
    const struct image place = image_view(to, window);
    window.top = (uint32_t)(y - top);
    window.left = (uint32_t)(x - left);
    const struct image part = image_view(from, window);
    image_copy(&part, &place, (struct image_flips){0});
}

void image_to_planes(const struct image *from, void *planes)
{
    const struct pixel_kernels *kernels = pixel_kernels_pick();
    size_t size = dtype_size(from->type), apart = (size_t)from->height * from->width * size;
    for (size_t y = 0; y < from->height; y++) {
        uint8_t *out = (uint8_t *)planes + y * from->width * size;
        const uint8_t *in = image_row(from, y);
        if (from->channels == 3 && from->type != DTYPE_UINT16)
            kernels->split_triples(out, apart, in, from->width, size);
        else
            for (size_t channel = 0; channel < from->channels; channel++)
                strided_copy(out + channel * apart, (int64_t)size, in + channel * size,
                             (int64_t)image_pixel_bytes(from), from->width, (int64_t)size);
    }
}
