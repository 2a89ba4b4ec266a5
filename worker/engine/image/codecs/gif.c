/* GIF, through giflib. As in TensorFlow, the first frame is drawn on black and each other on the
 * one before, whatever disposal the file asks for. */
#include <gif_lib.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "worker/engine/image/codecs/codec.h"

/* Which rows each pass over a frame gives. A step of 0 ends the list. */
static const struct pass {
    int first, step;
} IN_ORDER[] = {{0, 1}, {0}}, INTERLACED[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0}};

static int take_input(GifFileType *gif, GifByteType *to, int wanted)
{
    struct span *rest = gif->UserData;
    size_t size = min_u64((size_t)wanted, rest->size);
    memcpy(to, rest->data, size);
    *rest = (struct span){rest->data + size, rest->size - size};
    return (int)size;
}

static enum status refuse(int code, struct error *err)
{
    const char *why = code == D_GIF_ERR_READ_FAILED ? "it is cut short" : GifErrorString(code);
    return error_set(err, STATUS_BAD_DATA, "broken GIF: %s", why ? why : "its frame is malformed");
}

static bool read_extension(GifFileType *gif, int *transparent)
{
    int code;
    GifByteType *block;
    if (DGifGetExtension(gif, &code, &block) != GIF_OK)
        return false;
    GraphicsControlBlock control;
    if (code == GRAPHICS_EXT_FUNC_CODE && block &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        *transparent = control.TransparentColor;
    while (block)
        if (DGifGetExtensionNext(gif, &block) != GIF_OK)
            return false;
    return true;
}

static bool find_frame(GifFileType *gif, int *transparent)
{
    for (GifRecordType type; DGifGetRecordType(gif, &type) == GIF_OK;) {
        if (type == IMAGE_DESC_RECORD_TYPE)
            return DGifGetImageHeader(gif) == GIF_OK;
        if (type != EXTENSION_RECORD_TYPE || !read_extension(gif, transparent))
            return false;
    }
    return false;
}

/* False if an index is not in the palette. */
static bool paint_row(const struct decoding *decoding, const GifFileType *gif,
                      const GifPixelType *indices, int transparent, const struct image *frame,
                      int y)
{
    const GifImageDesc *area = &gif->Image;
    const ColorMapObject *palette = area->ColorMap ? area->ColorMap : gif->SColorMap;
    if (y >= (int)frame->height)
        return true;
    uint8_t *row = image_row(frame, (size_t)y);
    for (int x = area->Left; x < min_i64(area->Left + area->Width, frame->width); x++) {
        int index = indices[x - area->Left];
        if (index == transparent && !decoding->options->indices)
            continue;
        if (!palette || index >= palette->ColorCount)
            return false;
        decoding_put_entry(decoding, (uint8_t)index, (const uint8_t *)&palette->Colors[index],
                           row + decoding->channels * (size_t)x);
    }
    return true;
}

static enum status paint_frame(const struct decoding *decoding, GifFileType *gif,
                               const struct image *frame, GifPixelType *indices, struct error *err)
{
    const GifImageDesc *area = &gif->Image;
    int transparent = NO_TRANSPARENT_COLOR;
    if (!find_frame(gif, &transparent) || area->Width == 0 || area->Height == 0 ||
        area->Width > (int)frame->width || area->Height > (int)frame->height)
        return refuse(gif->Error, err);

    for (const struct pass *pass = area->Interlace ? INTERLACED : IN_ORDER; pass->step; pass++) {
        for (int y = pass->first; y < area->Height; y += pass->step) {
            if (DGifGetLine(gif, indices, area->Width) != GIF_OK)
                return refuse(gif->Error, err);
            if (!paint_row(decoding, gif, indices, transparent, frame, area->Top + y))
                return error_set(err, STATUS_BAD_DATA,
                                 "broken GIF: a colour is not in its palette");
        }
    }
    return STATUS_OK;
}

enum status decode_gif(const struct decoding *decoding, struct image *out, struct error *err)
{
    struct span rest = decoding->encoded;
    int code = 0;
    GifFileType *gif = DGifOpen(&rest, take_input, &code);
    if (!gif)
        return refuse(code, err);

    uint32_t height = decoding->header.height, width = decoding->header.width;
    uint32_t frames = decoding->options->all_frames ? decoding->header.frames : 1;
    struct image canvas =
        decoding_canvas(decoding, frames * height, width, decoding->channels, DTYPE_UINT8);
    size_t frame_bytes = height * canvas.stride;
    GifPixelType *indices = alloc_zeroed(width, 1);
    enum status st = STATUS_OK;
    for (uint32_t i = 0; i < frames && st == STATUS_OK; i++) {
        struct image frame =
            image_view(&canvas, (struct image_window){i * height, 0, height, width});
        if (i == 0)
            memset(frame.data, 0, frame_bytes);
        else
            memcpy(frame.data, (uint8_t *)frame.data - frame_bytes, frame_bytes);
        st = paint_frame(decoding, gif, &frame, indices, err);
    }
    free(indices);
    DGifCloseFile(gif, &code);
    *out = image_view(&canvas, decoding->window);
    return st;
}
