#include "tests/support/encoded_samples.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#include <gif_lib.h>
#include <jpeglib.h>
#include <png.h>

#include "common/base/alloc.h"
#include "common/base/random.h"

enum {
    PIXEL_BYTES_MAX = 8
};

struct making {
    struct encoded_samples samples;
    uint32_t height, width;
    struct random random;
    uint8_t *row;
};

static const struct jpeg_kind {
    const char *name;
    J_COLOR_SPACE space;
    int components, across, down, quality;
    bool progressive, optimized, arithmetic, unmarked, scan_for_each;
    unsigned restart_interval;
} JPEG_KINDS[] = {
    {"444", JCS_YCbCr, 3, 1, 1, .quality = 90},
    {"422", JCS_YCbCr, 3, 2, 1, .quality = 75},
    {"420", JCS_YCbCr, 3, 2, 2, .quality = 90},
    {"440", JCS_YCbCr, 3, 1, 2, .quality = 30},
    {"411", JCS_YCbCr, 3, 4, 1, .quality = 75},
    {"444_best", JCS_YCbCr, 3, 1, 1, 100, .optimized = true},
    {"420_optimized", JCS_YCbCr, 3, 2, 2, 50, .optimized = true},
    {"420_restarts", JCS_YCbCr, 3, 2, 2, 90, .restart_interval = 2},
    {"420_progressive", JCS_YCbCr, 3, 2, 2, 90, .progressive = true},
    {"420_arithmetic", JCS_YCbCr, 3, 2, 2, 90, .arithmetic = true},
    {"420_three_scans", JCS_YCbCr, 3, 2, 2, 90, .scan_for_each = true},
    {"grey", JCS_GRAYSCALE, 1, 1, 1, .quality = 90},
    {"grey_2x2", JCS_GRAYSCALE, 1, 2, 2, .quality = 90},
    {"grey_progressive", JCS_GRAYSCALE, 1, 1, 1, 90, .progressive = true},
    {"rgb", JCS_RGB, 3, 1, 1, .quality = 90},
    {"cmyk", JCS_CMYK, 4, 1, 1, .quality = 90},
    {"cmyk_unmarked", JCS_CMYK, 4, 1, 1, 90, .unmarked = true},
    {"ycck", JCS_YCCK, 4, 2, 2, .quality = 90},
};

static const struct png_kind {
    const char *name;
    int colour, bits;
    bool transparent, interlaced, gamma;
} PNG_KINDS[] = {
    {"grey_1", PNG_COLOR_TYPE_GRAY, .bits = 1},
    {"grey_2_interlaced", PNG_COLOR_TYPE_GRAY, 2, .interlaced = true},
    {"grey_4_transparent", PNG_COLOR_TYPE_GRAY, 4, .transparent = true},
    {"grey_8", PNG_COLOR_TYPE_GRAY, .bits = 8},
    {"grey_8_transparent", PNG_COLOR_TYPE_GRAY, 8, .transparent = true},
    {"grey_16", PNG_COLOR_TYPE_GRAY, .bits = 16},
    {"grey_alpha_8", PNG_COLOR_TYPE_GRAY_ALPHA, .bits = 8},
    {"grey_alpha_16", PNG_COLOR_TYPE_GRAY_ALPHA, .bits = 16},
    {"palette_2", PNG_COLOR_TYPE_PALETTE, .bits = 2},
    {"palette_8", PNG_COLOR_TYPE_PALETTE, .bits = 8},
    {"palette_4_transparent", PNG_COLOR_TYPE_PALETTE, 4, .transparent = true},
    {"rgb_8", PNG_COLOR_TYPE_RGB, .bits = 8},
    {"rgb_8_gamma", PNG_COLOR_TYPE_RGB, 8, .gamma = true},
    {"rgb_8_transparent", PNG_COLOR_TYPE_RGB, 8, .transparent = true},
    {"rgb_16_interlaced", PNG_COLOR_TYPE_RGB, 16, .interlaced = true},
    {"rgba_8_interlaced", PNG_COLOR_TYPE_RGBA, 8, .interlaced = true},
    {"rgba_16", PNG_COLOR_TYPE_RGBA, .bits = 16},
};

static struct bytes *add_sample(struct making *making, const char *name, const char *extension)
{
    struct encoded_samples *all = &making->samples;
    all->items = alloc_grow(all->items, &all->capacity, all->count + 1, sizeof *all->items);
    struct encoded_sample *sample = &all->items[all->count++];
    *sample = (struct encoded_sample){0};
    snprintf(sample->name, sizeof sample->name, "%s.%s", name, extension);
    return &sample->file;
}

/* Patches of black, of slopes and of noise, so that blocks range from empty to full. */
static uint8_t *draw_row(struct making *making, size_t y, size_t pixel_bytes)
{
    for (size_t i = 0; i < making->width * pixel_bytes; i++) {
        size_t x = i / pixel_bytes, patch = (x / 11 + y / 13) % 4;
        size_t slope = 3 * x + (2 + i % pixel_bytes) * y + 70 * (i % pixel_bytes);
        making->row[i] = (uint8_t)(patch == 1 ? 0 : patch ? slope : random_next(&making->random));
    }
    return making->row;
}

static void set_up_jpeg(struct jpeg_compress_struct *jpeg, const struct jpeg_kind *kind)
{
    static const jpeg_scan_info scans[] = {
        {1, {0}, 0, 63, 0, 0}, {1, {1}, 0, 63, 0, 0}, {1, {2}, 0, 63, 0, 0}};
    jpeg->input_components = kind->components;
    jpeg->in_color_space = kind->components == 1   ? JCS_GRAYSCALE
                           : kind->components == 3 ? JCS_RGB
                                                   : JCS_CMYK;
    jpeg_set_defaults(jpeg);
    jpeg_set_colorspace(jpeg, kind->space);
    jpeg_set_quality(jpeg, kind->quality, TRUE);
    jpeg->comp_info[0].h_samp_factor = kind->across;
    jpeg->comp_info[0].v_samp_factor = kind->down;
    jpeg->optimize_coding = kind->optimized;
    jpeg->arith_code = kind->arithmetic;
    jpeg->restart_interval = kind->restart_interval;
    jpeg->write_Adobe_marker &= !kind->unmarked;
    if (kind->progressive)
        jpeg_simple_progression(jpeg);
    if (kind->scan_for_each) {
        jpeg->scan_info = scans;
        jpeg->num_scans = COUNT_OF(scans);
    }
}

static void add_jpeg(struct making *making, const struct jpeg_kind *kind)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *file = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &file, &size);
    jpeg.image_height = making->height;
    jpeg.image_width = making->width;
    set_up_jpeg(&jpeg, kind);
    jpeg_start_compress(&jpeg, TRUE);
    for (size_t y = 0; y < making->height; y++)
        jpeg_write_scanlines(&jpeg, (JSAMPROW[]){draw_row(making, y, (size_t)kind->components)}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    bytes_append(add_sample(making, kind->name, "jpg"), file, size);
    free(file);
}

static void append_png(png_structp png, uint8_t *data, size_t size)
{
    bytes_append(png_get_io_ptr(png), data, size);
}

static void add_png(struct making *making, const struct png_kind *kind)
{
    png_color palette[256];
    for (unsigned i = 0; i < COUNT_OF(palette); i++)
        palette[i] = (png_color){(uint8_t)(i * 37), (uint8_t)(255 - i), (uint8_t)(i * 91 + 5)};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, add_sample(making, kind->name, "png"), append_png, NULL);
    png_set_IHDR(png, info, making->width, making->height, kind->bits, kind->colour,
                 kind->interlaced, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (kind->colour == PNG_COLOR_TYPE_PALETTE)
        png_set_PLTE(png, info, palette, 1 << kind->bits);
    if (kind->transparent)
        png_set_tRNS(png, info, (uint8_t[]){0, 100, 200}, 3, &(png_color_16){0});
    if (kind->gamma)
        png_set_gAMA(png, info, 1 / 2.2);
    png_write_info(png, info);
    size_t pixel_bytes = (size_t)png_get_channels(png, info) * (kind->bits == 16 ? 2 : 1);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (size_t y = 0; y < making->height; y++)
            png_write_row(png, draw_row(making, y, pixel_bytes));
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
}

static int append_gif(GifFileType *gif, const GifByteType *data, int size)
{
    bytes_append(gif->UserData, data, (size_t)size);
    return size;
}

/* Frames after the first cover only the lower right, and colour 0 is clear. */
static void add_gif(struct making *making, const char *name, int frames, bool interlaced)
{
    int code, height = (int)making->height, width = (int)making->width;
    GifColorType colours[256];
    for (unsigned i = 0; i < COUNT_OF(colours); i++)
        colours[i] = (GifColorType){(uint8_t)(i * 37 + 9), (uint8_t)(255 - i), (uint8_t)(i * 91)};
    ColorMapObject palette = {COUNT_OF(colours), 8, false, colours};
    GifFileType *gif = EGifOpen(add_sample(making, name, "gif"), append_gif, &code);
    EGifSetGifVersion(gif, true);
    ASSERT(EGifPutScreenDesc(gif, width, height, 8, 0, &palette));
    for (int frame = 0; frame < frames; frame++) {
        int top = height * frame / frames, left = width * frame / frames;
        if (frames > 1)
            ASSERT(EGifPutExtension(gif, GRAPHICS_EXT_FUNC_CODE, 4, (uint8_t[]){1, 0, 0, 0}));
        ASSERT(EGifPutImageDesc(gif, left, top, width - left, height - top, interlaced, NULL));
        for (int y = top; y < height; y++)
            ASSERT(EGifPutLine(gif, draw_row(making, (size_t)y, 1), width - left));
    }
    ASSERT(EGifCloseFile(gif, &code));
}

static void add_bmp(struct making *making, const char *name, uint32_t channels, bool top_first)
{
    enum {
        HEADER_BYTES = 54
    };
    uint32_t stride = (making->width * channels + 3) / 4 * 4;
    uint32_t size = HEADER_BYTES + stride * making->height;
    uint32_t height = top_first ? -making->height : making->height;
    const uint32_t fields[13] = {size,          0,      HEADER_BYTES,          40,
                                 making->width, height, 1 | channels * 8 << 16};
    struct bytes *file = add_sample(making, name, "bmp");
    bytes_append(file, "BM", 2);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        bytes_append(file, &(uint32_t){htole32(fields[i])}, sizeof(uint32_t));
    for (size_t y = 0; y < making->height; y++)
        bytes_append(file, draw_row(making, y, channels), stride);
}

struct encoded_samples encoded_samples_make(uint32_t height, uint32_t width)
{
    struct making making = {
        .height = height, .width = width, .row = alloc_zeroed(width, PIXEL_BYTES_MAX)};
    for (size_t i = 0; i < COUNT_OF(JPEG_KINDS); i++)
        add_jpeg(&making, &JPEG_KINDS[i]);
    for (size_t i = 0; i < COUNT_OF(PNG_KINDS); i++)
        add_png(&making, &PNG_KINDS[i]);
    add_gif(&making, "still", 1, false);
    add_gif(&making, "interlaced", 1, true);
    add_gif(&making, "animated", 3, false);
    add_bmp(&making, "grey", 1, false);
    add_bmp(&making, "rgb", 3, false);
    add_bmp(&making, "rgba_top_first", 4, true);
    free(making.row);
    return making.samples;
}

void encoded_samples_free(struct encoded_samples *samples)
{
    for (size_t i = 0; i < samples->count; i++)
        bytes_free(&samples->items[i].file);
    free(samples->items);
}

struct span encoded_samples_find(const struct encoded_samples *samples, const char *name)
{
    size_t i = 0;
    while (i < samples->count && strcmp(samples->items[i].name, name) != 0)
        i++;
    ASSERT(i < samples->count);
    return bytes_span(&samples->items[i].file);
}
