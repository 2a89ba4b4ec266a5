#include "worker/engine/image/colour.h"

#include "common/base/alloc.h"
#include "worker/engine/image/pixels/values.h"

/* One value for each channel becomes one for each value of a row. */
static float *repeat_for_row(const float *values, const struct image *image)
{
    float *row = values_create((size_t)image->width * image->channels);
    for (size_t x = 0; x < image->width; x++)
        for (size_t channel = 0; channel < image->channels; channel++)
            row[x * image->channels + channel] = values[channel];
    return row;
}

/* `scales` and `offsets` are as long as a row, or NULL. */
static void map_rows(const struct image *from, const struct image *to, const float *scales,
                     const float *offsets)
{
    ASSERT(from->height == to->height && from->width == to->width &&
           from->channels == to->channels);
    const struct pixel_kernels *kernels = pixel_kernels_pick();
    size_t count = (size_t)from->width * from->channels;
    float *values = values_create(count);
    for (size_t y = 0; y < from->height; y++) {
        values_load(kernels, values, image_row(from, y), from->type, count);
        if (scales)
            kernels->rescale(values, values, scales, offsets, count);
        values_store(kernels, image_row(to, y), to->type, values, count);
    }
    free(values);
}

void image_rescale(const struct image *from, const struct image *to, const float *scales,
                   const float *offsets)
{
    float *row_scales = repeat_for_row(scales, from), *row_offsets = repeat_for_row(offsets, from);
    map_rows(from, to, row_scales, row_offsets);
    free(row_scales);
    free(row_offsets);
}

void image_convert(const struct image *from, const struct image *to)
{
    map_rows(from, to, NULL, NULL);
}
