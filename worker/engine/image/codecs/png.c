/* PNG, through libpng, whose conversions between kinds of pixel are the ones TensorFlow gives. */
#include <png.h>
#include <string.h>

#include "worker/engine/image/codecs/codec.h"

enum {
    /* The luma of BT.601, in libpng's hundred-thousandths. */
    LUMA_RED = 29900,
    LUMA_GREEN = 58700,
};

static void on_error(png_structp png, const char *message)
{
    error_format(png_get_error_ptr(png), STATUS_BAD_DATA, "broken PNG: %s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message)
{
    (void)png;
    (void)message;
}

static void take_input(png_structp png, uint8_t *to, size_t size)
{
    struct span *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "it is cut short");
    memcpy(to, rest->data, size);
    *rest = (struct span){rest->data + size, rest->size - size};
}

static bool turns_grey(const struct decoding *decoding)
{
    return decoding->channels < 3 && decoding->header.channels >= 3;
}

/* Text and profiles may inflate to any size, and only the turn to grey heeds a profile. */
static void ignore_metadata(png_structp png, const struct decoding *decoding)
{
    static const uint8_t colour_chunks[] = "gAMA\0sRGB\0iCCP\0sBIT";
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    if (turns_grey(decoding))
        png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, colour_chunks,
                                    sizeof colour_chunks / 5);
}

static void choose_colours(png_structp png, png_infop info, const struct decoding *decoding)
{
    int kind = png_get_color_type(png, info);
    if (decoding->options->indices) {
        png_set_packing(png);
        return;
    }
    if (kind == PNG_COLOR_TYPE_PALETTE)
        png_set_palette_to_rgb(png);
    if (turns_grey(decoding)) {
        png_set_rgb_to_gray_fixed(png, PNG_ERROR_ACTION_NONE, LUMA_RED, LUMA_GREEN);
    } else if (!(kind & PNG_COLOR_MASK_COLOR)) {
        png_set_expand_gray_1_2_4_to_8(png);
        if (decoding->channels >= 3)
            png_set_gray_to_rgb(png);
    }
}

static void choose_alpha(png_structp png, png_infop info, const struct decoding *decoding)
{
    if (decoding->channels % 2 == 1)
        png_set_strip_alpha(png);
    else if (png_get_valid(png, info, PNG_INFO_tRNS))
        png_set_tRNS_to_alpha(png);
    else
        png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
}

static enum dtype choose_type(png_structp png, const struct decoding *decoding)
{
    if (decoding->header.bits < 16 || !decoding->options->as_uint16) {
        png_set_strip_16(png);
        return DTYPE_UINT8;
    }
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        png_set_swap(png);
    return DTYPE_UINT16;
}

/* Reads to the end whatever the window, so that every checksum is checked. */
static enum status read_window(png_structp png, png_infop info, const struct decoding *decoding,
                               struct image *out)
{
    if (setjmp(png_jmpbuf(png)))
        return STATUS_BAD_DATA;

    ignore_metadata(png, decoding);
    png_read_info(png, info);
    choose_colours(png, info, decoding);
    choose_alpha(png, info, decoding);
    enum dtype type = choose_type(png, decoding);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    struct image canvas = decoding_canvas(decoding, decoding->header.height, decoding->header.width,
                                          decoding->channels, type);
    if (png_get_rowbytes(png, info) != image_row_bytes(&canvas))
        png_error(png, "its pixels cannot be converted");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < canvas.height; y++)
            png_read_row(png, image_row(&canvas, y), NULL);
    png_read_end(png, info);
    *out = image_view(&canvas, decoding->window);
    return STATUS_OK;
}

enum status decode_png(const struct decoding *decoding, struct image *out, struct error *err)
{
    struct span rest = decoding->encoded;
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    ASSERT(info);
    png_set_read_fn(png, &rest, take_input);
    enum status st = read_window(png, info, decoding, out);
    png_destroy_read_struct(&png, &info, NULL);
    return st;
}
