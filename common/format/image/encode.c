#include "common/format/image/encode.h"

#include <png.h>

enum status image_encode_png(const struct image *image, struct bytes *out, struct error *err)
{
    static const uint32_t formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                       PNG_FORMAT_RGBA};
    ASSERT(image->type == DTYPE_UINT8 && image->channels >= 1 && image->channels <= 4);
    ASSERT(image->stride <= INT32_MAX);

    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = image->width,
                     .height = image->height,
                     .format = formats[image->channels - 1]};
    size_t start = out->size;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    uint8_t *room = bytes_extend(out, size);
    bool written =
        png_image_write_to_memory(&png, room, &size, 0, image->data, (int32_t)image->stride, NULL);
    out->size = start + (written ? size : 0);
    return written ? STATUS_OK : error_set(err, STATUS_INVALID, "encode a PNG: %s", png.message);
}
