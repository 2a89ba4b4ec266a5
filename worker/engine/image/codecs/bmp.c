/* BMP: palettes of 1 to 8 bits, plain or in runs, and pixels of 16 to 32 bits with any masks. */
#include "common/base/alloc.h"
#include "common/format/image/bmp_layout.h"
#include "common/format/image/fields.h"
#include "worker/engine/image/codecs/codec.h"

/* In place of a run's length, 0 and one of these, or else the length of what follows unpacked. */
enum {
    END_OF_ROW,
    END_OF_IMAGE,
    MOVE,
};

static uint32_t index_at(const uint8_t *row, size_t x, uint32_t bits)
{
    return (uint32_t)row[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
}

/* Into a byte for each pixel, of which those that are passed over stay 0. False if cut short. */
static bool unpack_runs(struct span runs, const struct bmp_layout *layout, uint8_t *indices)
{
    uint32_t bits = layout->bits;
    for (size_t at = 0, x = 0, y = 0; y < layout->height;) {
        if (runs.size - at < 2)
            return y + 1 == layout->height && x >= layout->width;
        const uint8_t *code = runs.data + at;
        size_t length = code[0] ? code[0] : code[1] > MOVE ? code[1] : 0;
        size_t more = code[0] || code[1] < MOVE ? 0
                      : code[1] == MOVE         ? 2
                                                : (length * bits + 15) / 16 * 2;
        if (runs.size - at - 2 < more)
            return false;
        at += 2 + more;
        for (size_t i = 0; i < length && x < layout->width; i++)
            indices[y * layout->width + x++] =
                (uint8_t)(code[0] ? index_at(code + 1, i % (8 / bits), bits)
                                  : index_at(code + 2, i, bits));
        if (length == 0 && code[1] == END_OF_IMAGE)
            break;
        if (length == 0) {
            x = code[1] == MOVE ? x + code[2] : 0;
            y += code[1] == MOVE ? code[3] : 1;
        }
    }
    return true;
}

/* With no palette, an index is a grey level. One that is past the palette's end is black. */
static void convert_indices(const struct decoding *decoding, const struct bmp_layout *layout,
                            const uint8_t *row, uint8_t *to)
{
    const struct image_palette *palette = &layout->palette;
    for (size_t x = 0; x < decoding->window.width; x++, to += decoding->channels) {
        uint8_t index = (uint8_t)index_at(row, decoding->window.left + x, layout->bits);
        uint8_t colour[3] = {0};
        for (size_t c = 0; c < 3; c++)
            colour[c] = palette->count == 0 ? index
                        : index < palette->count
                            ? palette->entries[index * palette->entry_bytes + 2 - c]
                            : 0;
        decoding_put_entry(decoding, index, colour, to);
    }
}

static uint8_t level_of(uint32_t pixel, uint32_t mask)
{
    uint32_t value = (pixel & mask) >> __builtin_ctz(mask), most = mask >> __builtin_ctz(mask);
    return (uint8_t)(most == UINT8_MAX ? value : (uint64_t)value * UINT8_MAX / most);
}

static void convert_masked(const struct decoding *decoding, const struct bmp_layout *layout,
                           const uint8_t *row, uint8_t *to)
{
    size_t bytes = layout->bits / 8;
    const uint8_t *from = row + decoding->window.left * bytes;
    for (size_t x = 0; x < decoding->window.width; x++, from += bytes) {
        uint32_t pixel = bytes == 4 ? little_32(from)
                                    : little_16(from) | (bytes == 3 ? (uint32_t)from[2] << 16 : 0);
        for (size_t c = 0; c < decoding->channels; c++)
            *to++ = layout->masks[c] ? level_of(pixel, layout->masks[c]) : c == 3 ? UINT8_MAX : 0;
    }
}

/* The usual kinds, which have a byte for each channel and blue first. */
static void convert_bytes(const struct decoding *decoding, const struct bmp_layout *layout,
                          const uint8_t *row, uint8_t *to)
{
    size_t bytes = layout->bits / 8, channels = decoding->channels;
    const uint8_t *from = row + decoding->window.left * bytes;
    for (size_t x = 0, width = decoding->window.width; x < width;
         x++, from += bytes, to += channels) {
        for (size_t c = 0; c < 3; c++)
            to[c] = from[2 - c];
        if (channels == 4)
            to[3] = layout->masks[3] ? from[3] : UINT8_MAX;
    }
}

/* Without masks, some writers put alpha in the fourth byte, and the others leave it 0. */
static bool has_fourth_bytes(struct span pixels)
{
    for (size_t at = 3; at < pixels.size; at += 4)
        if (pixels.data[at])
            return true;
    return false;
}

static bool convert(const struct decoding *decoding, struct bmp_layout *layout, struct span pixels,
                    size_t stride, struct image *out)
{
    if (stride * layout->height > pixels.size)
        return false;
    pixels.size = stride * layout->height;
    bool is_plain = layout->compression == BMP_PLAIN;
    if (layout->bits == 32 && is_plain && decoding->channels == 4 &&
        !decoding->options->as_tensorflow && !has_fourth_bytes(pixels))
        layout->masks[3] = 0;
    struct image_window window = decoding->window;
    *out = decoding_canvas(decoding, window.height, window.width, decoding->channels, DTYPE_UINT8);
    for (size_t y = 0; y < window.height; y++) {
        size_t row = layout->top_first ? window.top + y : layout->height - 1 - window.top - y;
        (layout->bits <= 8 ? convert_indices
         : layout->bits >= 24 && is_plain
             ? convert_bytes
             : convert_masked)(decoding, layout, pixels.data + row * stride, image_row(out, y));
    }
    return true;
}

static bool convert_runs(const struct decoding *decoding, struct bmp_layout *layout,
                         struct span runs, struct image *out)
{
    uint8_t *indices = alloc_zeroed(layout->height, layout->width);
    bool is_whole = unpack_runs(runs, layout, indices);
    layout->bits = 8;
    is_whole = is_whole && convert(decoding, layout,
                                   (struct span){indices, (size_t)layout->height * layout->width},
                                   layout->width, out);
    free(indices);
    return is_whole;
}

enum status decode_bmp(const struct decoding *decoding, struct image *out, struct error *err)
{
    const struct span file = decoding->encoded;
    struct bmp_layout layout;
    if (bmp_read_layout(file, decoding->options->as_tensorflow, &layout, err) != STATUS_OK)
        return error_status(err);
    size_t start = layout.pixels_at < file.size ? layout.pixels_at : file.size;
    const struct span pixels = {file.data + start, file.size - start};
    bool is_whole = layout.compression == BMP_RUNS_OF_8 || layout.compression == BMP_RUNS_OF_4
                        ? convert_runs(decoding, &layout, pixels, out)
                        : convert(decoding, &layout, pixels,
                                  ((size_t)layout.width * layout.bits + 31) / 32 * 4, out);
    return is_whole ? STATUS_OK : error_set(err, STATUS_BAD_DATA, "broken BMP: it is cut short");
}
