#include "worker/engine/image/geometry.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "worker/engine/image/pixels/values.h"

static inline void copy_items(uint8_t *out, const uint8_t *in, ptrdiff_t step, size_t count,
                              size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, in + (ptrdiff_t)i * step, size);
}

/* Packs items that are `step` bytes apart. The usual sizes are spelt out to become plain moves. */
static void gather(uint8_t *out, const uint8_t *in, ptrdiff_t step, size_t count, size_t size)
{
    if (size == 1)
        copy_items(out, in, step, count, 1);
    else if (size == 4)
        copy_items(out, in, step, count, 4);
    else if (size == 12)
        copy_items(out, in, step, count, 12);
    else
        copy_items(out, in, step, count, size);
}

void image_copy(const struct image *from, const struct image *to, struct image_flips flips)
{
    ASSERT(from->height == to->height && image_row_bytes(from) == image_row_bytes(to));
    const struct pixel_kernels *kernels = pixel_kernels_pick();
    size_t size = image_pixel_bytes(from), row_bytes = image_row_bytes(from);
    for (size_t y = 0; y < to->height && row_bytes > 0; y++) {
        const uint8_t *in = image_row(from, flips.up_down ? to->height - 1 - y : y);
        if (!flips.left_right)
            memcpy(image_row(to, y), in, row_bytes);
        else if (size == 3)
            kernels->reverse_triples(image_row(to, y), in, to->width);
        else
            gather(image_row(to, y), in + row_bytes - size, -(ptrdiff_t)size, to->width, size);
    }
}

static int64_t modulo(int64_t index, int64_t period)
{
    return period > 0 ? (index % period + period) % period : 0;
}

/* The index inside the image that stands for any other, or -1 for the constant. */
static int64_t fold_index(int64_t index, int64_t length, enum image_fill_mode mode)
{
    if (index >= 0 && index < length)
        return index;
    switch (mode) {
    case IMAGE_FILL_REFLECT:
        index = modulo(index, 2 * length);
        return index < length ? index : 2 * length - 1 - index;
    case IMAGE_FILL_MIRROR:
        index = modulo(index, 2 * length - 2);
        return index < length ? index : 2 * length - 2 - index;
    case IMAGE_FILL_WRAP:
        return modulo(index, length);
    case IMAGE_FILL_NEAREST:
        return index < 0 ? 0 : length - 1;
    default:
        return -1;
    }
}

/* A whole row of the constant. */
static uint8_t *constant_row(const struct image *image, float value)
{
    size_t size = dtype_size(image->type), count = (size_t)image->width * image->channels;
    uint8_t *row = alloc_zeroed(count + 1, size);
    values_store(&pixel_kernels_plain, row, image->type, &value, 1);
    gather(row + size, row, 0, count, size);
    return row;
}

void image_place(const struct image *from, const struct image *to, int64_t top, int64_t left,
                 struct image_fill fill)
{
    ASSERT(from->type == to->type && from->channels == to->channels);
    uint8_t *constant = constant_row(to, fill.value);
    int64_t size = (int64_t)image_pixel_bytes(to);
    for (int64_t y = 0; y < to->height; y++) {
        int64_t row = fold_index(y - top, from->height, fill.mode);
        uint8_t *out = image_row(to, (size_t)y);
        if (row < 0) {
            memcpy(out, constant, image_row_bytes(to));
            continue;
        }
        const uint8_t *in = image_row(from, (size_t)row);
        for (int64_t x = 0, run; x < to->width; x += run) {
            int64_t column = fold_index(x - left, from->width, fill.mode);
            bool inside = column >= 0 && column == x - left;
            run = inside ? min_i64(from->width - column, to->width - x) : 1;
            memcpy(out + x * size, column < 0 ? constant : in + column * size,
                   (size_t)(run * size));
        }
    }
    free(constant);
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
                gather(out + channel * apart, in + channel * size,
                       (ptrdiff_t)image_pixel_bytes(from), from->width, size);
    }
}
