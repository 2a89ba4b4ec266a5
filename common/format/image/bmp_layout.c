#include "common/format/image/bmp_layout.h"

#include <string.h>

#include "common/base/minmax.h"
#include "common/format/image/fields.h"

enum {
    PIXELS_OFFSET_AT = 10,
    HEADER_AT = 14,
    CORE_HEADER_BYTES = 12, /* the first version, with sizes of 16 bits */
    INFO_HEADER_BYTES = 40,
    ALPHA_HEADER_BYTES = 56, /* the first to have a mask for alpha */
    HEADER_BYTES_MAX = 124,
    COLOUR_COUNT_AT = 46,
    MASKS_AT = 54,
};

bool bmp_sniff(struct span encoded)
{
    if (encoded.size < HEADER_AT + sizeof(uint32_t) || memcmp(encoded.data, "BM", 2) != 0)
        return false;
    uint32_t bytes = little_32(encoded.data + HEADER_AT);
    return bytes == CORE_HEADER_BYTES || (bytes >= INFO_HEADER_BYTES && bytes <= HEADER_BYTES_MAX);
}

static struct bmp_layout read_sizes(const uint8_t *file, bool is_core)
{
    if (is_core)
        return (struct bmp_layout){.width = little_16(file + 18),
                                   .height = little_16(file + 20),
                                   .bits = little_16(file + 24)};
    uint32_t height = little_32(file + 22);
    return (struct bmp_layout){.width = little_32(file + 18),
                               .height = height > INT32_MAX ? -height : height,
                               .top_first = height > INT32_MAX,
                               .bits = little_16(file + 28),
                               .compression = little_32(file + 30)};
}

static bool is_known_kind(const struct bmp_layout *layout, bool as_tensorflow)
{
    uint32_t bits = layout->bits, compression = layout->compression;
    if (as_tensorflow)
        return (bits == 8 || bits == 24 || bits == 32) &&
               (compression == BMP_PLAIN || compression == BMP_BIT_FIELDS);
    if (bits == 16 || bits == 24 || bits == 32)
        return compression == BMP_PLAIN || compression == BMP_BIT_FIELDS;
    return compression == BMP_PLAIN
               ? bits == 1 || bits == 2 || bits == 4 || bits == 8
               : compression < BMP_BIT_FIELDS && bits == (compression == BMP_RUNS_OF_8 ? 8 : 4);
}

/* It lies between the header and the pixels. */
static void find_palette(struct span encoded, size_t header_bytes, struct bmp_layout *layout)
{
    bool is_core = header_bytes == CORE_HEADER_BYTES;
    size_t start = HEADER_AT + header_bytes, end = min_u64(layout->pixels_at, encoded.size);
    uint32_t entry_bytes = is_core ? 3 : 4,
             count = is_core ? 0 : little_32(encoded.data + COLOUR_COUNT_AT);
    if (count == 0 || count > 1U << layout->bits)
        count = 1U << layout->bits;
    if (end > start)
        layout->palette = (struct image_palette){
            encoded.data + start, (uint32_t)min_u64(count, (end - start) / entry_bytes),
            entry_bytes};
}

enum status bmp_read_layout(struct span encoded, bool as_tensorflow, struct bmp_layout *layout,
                            struct error *err)
{
    static const uint32_t usual_masks[][4] = {[2] = {0x7c00, 0x3e0, 0x1f, 0},
                                              [3] = {0xff0000, 0xff00, 0xff, 0},
                                              [4] = {0xff0000, 0xff00, 0xff, 0xff000000}};
    size_t header_bytes = little_32(encoded.data + HEADER_AT);
    if (encoded.size < HEADER_AT + min_u64(header_bytes, INFO_HEADER_BYTES))
        return error_set(err, STATUS_BAD_DATA, "broken BMP: it ends within its header");
    *layout = read_sizes(encoded.data, header_bytes == CORE_HEADER_BYTES);
    layout->pixels_at = little_32(encoded.data + PIXELS_OFFSET_AT);
    if (!is_known_kind(layout, as_tensorflow) ||
        (as_tensorflow && header_bytes == CORE_HEADER_BYTES))
        return error_set(
            err, STATUS_UNSUPPORTED, "%s",
            as_tensorflow
                ? "TensorFlow decodes only an uncompressed BMP of 8, 24 or 32 bits a pixel"
                : "this BMP has an unknown depth or compression");
    memcpy(layout->masks, usual_masks[layout->bits / 8], sizeof layout->masks);
    if (as_tensorflow)
        return STATUS_OK;
    if (layout->bits <= 8)
        find_palette(encoded, header_bytes, layout);
    if (layout->compression != BMP_BIT_FIELDS)
        return STATUS_OK;
    size_t masks = header_bytes >= ALPHA_HEADER_BYTES ? 4 : 3;
    if (encoded.size < MASKS_AT + masks * sizeof(uint32_t))
        return error_set(err, STATUS_BAD_DATA, "broken BMP: it ends within its header");
    for (size_t i = 0; i < COUNT_OF(layout->masks); i++)
        layout->masks[i] =
            i < masks ? little_32(encoded.data + MASKS_AT + i * sizeof(uint32_t)) : 0;
    return STATUS_OK;
}
