/* Uncompressed BMP. As in TensorFlow, a pixel of 8 bits is a grey level, whatever the palette. */
#include "common/image/codecs/codec.h"
#include "common/image/codecs/fields.h"

/* The file has blue first. */
static void convert_row(const uint8_t *from, size_t from_channels, uint8_t *to, size_t to_channels,
                        size_t width)
{
    for (size_t x = 0; x < width; x++, from += from_channels, to += to_channels) {
        for (size_t c = 0; c < to_channels && c < 3; c++)
            to[c] = from[from_channels == 1 ? 0 : 2 - c];
        if (to_channels == 4)
            to[3] = from_channels == 4 ? from[3] : UINT8_MAX;
    }
}

enum status decode_bmp(const struct decoding *decoding, struct image *out, struct error *err)
{
    const struct image_header *header = &decoding->header;
    struct image_window window = decoding->window;
    const uint8_t *file = decoding->encoded.data;
    size_t start = little_32(file + BMP_PIXELS_OFFSET_AT);
    size_t stride = ((size_t)header->width * header->channels + 3) / 4 * 4;
    if (start + stride * header->height > decoding->encoded.size)
        return error_set(err, STATUS_BAD_DATA, "broken BMP: it is cut short");

    bool top_first = little_32(file + BMP_HEIGHT_AT) > INT32_MAX;
    const uint8_t *first_column = file + start + (size_t)window.left * header->channels;
    *out = decoding_canvas(decoding, window.height, window.width, decoding->channels, IMAGE_UINT8);
    for (size_t y = 0; y < window.height; y++) {
        size_t row = top_first ? window.top + y : header->height - 1 - window.top - y;
        convert_row(first_column + row * stride, header->channels, image_row(out, y), out->channels,
                    out->width);
    }
    return STATUS_OK;
}
