#include "tools/preview/sheet.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

enum {
    RGB = 3,
    GAP = 4,
    SIDE_WANTED = 112, /* smaller images are magnified by a whole factor, up to this */
    BACKGROUND = 64,
    GLYPH_WIDTH = 3,
    GLYPH_HEIGHT = 5,
    DOT = 2, /* pixels in a glyph's dot, each way */
    ADVANCE = (GLYPH_WIDTH + 1) * DOT,
    CAPTION_HEIGHT = GLYPH_HEIGHT * DOT + GAP,
    LABEL_BYTES = sizeof "-9223372036854775808",
};

/* An octal digit for each row of dots, from the top. */
static const uint16_t digits[] = {075557, 026227, 071747, 071717, 055711,
                                  074717, 074757, 071122, 075757, 075717};
static const uint16_t minus = 000700;

struct levels {
    float black, white;
};

static struct levels find_levels(const float *values, size_t count)
{
    struct levels found = {INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++) {
        if (isfinite(values[i])) {
            found.black = fminf(found.black, values[i]);
            found.white = fmaxf(found.white, values[i]);
        }
    }
    bool usual = found.black >= 0 && found.white <= 1;
    return usual || found.black == found.white ? (struct levels){0, 1} : found;
}

static uint8_t shade(float value, struct levels levels)
{
    float share = (value - levels.black) / (levels.white - levels.black);
    return (uint8_t)lrintf(fminf(fmaxf(share, 0), 1) * UINT8_MAX);
}

/* Alpha, and any other channel past the grey or the colours, is not shown. */
static void draw_image(const struct image *tile, const struct sheet_batch *batch,
                       const float *pixels, struct levels levels)
{
    struct image_shape shape = batch->shape;
    size_t zoom = tile->width / shape.width;
    size_t pixel_step = batch->channels_first ? 1 : shape.channels;
    size_t channel_step = batch->channels_first ? (size_t)shape.height * shape.width : 1;
    if (shape.channels < RGB)
        channel_step = 0;
    for (size_t y = 0; y < tile->height; y++) {
        uint8_t *out = image_row(tile, y);
        for (size_t x = 0; x < tile->width; x++) {
            const float *pixel = pixels + (y / zoom * shape.width + x / zoom) * pixel_step;
            for (size_t channel = 0; channel < RGB; channel++)
                *out++ = shade(pixel[channel * channel_step], levels);
        }
    }
}

static void draw_label(const struct image *sheet, size_t top, size_t left, int64_t label)
{
    char text[LABEL_BYTES];
    snprintf(text, sizeof text, "%" PRId64, label);
    for (const char *c = text; *c; c++, left += ADVANCE) {
        unsigned glyph = *c == '-' ? minus : digits[*c - '0'];
        for (size_t y = 0; y < (size_t)GLYPH_HEIGHT * DOT; y++) {
            unsigned dots = glyph >> (GLYPH_HEIGHT - 1 - y / DOT) * GLYPH_WIDTH;
            uint8_t *row = image_row(sheet, top + y);
            for (size_t x = 0; x < (size_t)GLYPH_WIDTH * DOT; x++)
                if (dots >> (GLYPH_WIDTH - 1 - x / DOT) & 1)
                    memset(row + (left + x) * RGB, UINT8_MAX, RGB);
        }
    }
}

static uint64_t widest_label(const struct sheet_batch *batch)
{
    uint64_t most = 0;
    for (size_t i = 0; batch->labels && i < batch->count; i++)
        most = max_u64(most, (uint64_t)snprintf(NULL, 0, "%" PRId64, batch->labels[i]));
    return most * ADVANCE;
}

static uint32_t square_side(uint32_t count)
{
    uint32_t side = 1;
    while ((uint64_t)side * side < count)
        side++;
    return side;
}

enum status sheet_draw(const struct sheet_batch *batch, uint32_t columns, struct image *sheet,
                       struct error *err)
{
    ASSERT(batch->count > 0);
    struct image_shape shape = batch->shape;
    uint32_t zoom = (uint32_t)max_u64(SIDE_WANTED / max_u64(shape.height, shape.width), 1);
    struct image_window place = {.height = shape.height * zoom, .width = shape.width * zoom};
    uint64_t cell_height = (uint64_t)place.height + GAP + (batch->labels ? CAPTION_HEIGHT : 0);
    uint64_t cell_width = max_u64(place.width, widest_label(batch)) + GAP;
    if (columns == 0)
        columns = square_side(batch->count);
    uint64_t height = GAP + (batch->count + columns - 1) / columns * cell_height;
    uint64_t width = GAP + min_u64(columns, batch->count) * cell_width;
    if (height > IMAGE_PIXELS_MAX / width)
        return error_set(err, STATUS_LIMIT,
                         "the sheet would have more than %d pixels; lower --batch_size",
                         IMAGE_PIXELS_MAX);
    *sheet = image_packed(alloc_zeroed(height, width * RGB), (uint32_t)height, (uint32_t)width, RGB,
                          DTYPE_UINT8);
    memset(sheet->data, BACKGROUND, height * sheet->stride);

    size_t values = (size_t)shape.height * shape.width * shape.channels;
    struct levels levels = find_levels(batch->pixels, batch->count * values);
    for (uint32_t i = 0; i < batch->count; i++) {
        place.top = (uint32_t)(GAP + i / columns * cell_height);
        place.left = (uint32_t)(GAP + i % columns * cell_width);
        struct image tile = image_view(sheet, place);
        draw_image(&tile, batch, batch->pixels + i * values, levels);
        if (batch->labels)
            draw_label(sheet, place.top + place.height + GAP, place.left, batch->labels[i]);
    }
    return STATUS_OK;
}
