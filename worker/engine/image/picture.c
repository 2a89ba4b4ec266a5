#include "worker/engine/image/picture.h"

#include <inttypes.h>
#include <math.h>

#include "common/program/transform.h"

bool frame_is_inside(struct frame frame, uint64_t height, uint64_t width)
{
    return frame.top >= 0 && frame.left >= 0 && (uint64_t)frame.top + frame.height <= height &&
           (uint64_t)frame.left + frame.width <= width;
}

void picture_from_encoded(struct picture *picture, struct span encoded,
                          const struct image_header *header)
{
    picture->encoded = encoded;
    picture->decoding.crop = (struct image_window){0, 0, header->height, header->width};
    picture->image = image_packed(NULL, header->height, header->width, picture->decoding.channels,
                                  decode_dtype(&picture->decoding));
}

enum status picture_canvas(struct picture *picture, uint64_t height, uint64_t width,
                           struct image *canvas, struct error *err)
{
    if (height * width > TRANSFORM_ROW_BYTES_MAX / image_pixel_bytes(&picture->image))
        return error_set(err, STATUS_LIMIT,
                         "an image of %" PRIu64 " x %" PRIu64 " is over the limit of %d MiB",
                         height, width, TRANSFORM_ROW_BYTES_MAX >> 20);
    *canvas = image_packed(picture->destination, (uint32_t)height, (uint32_t)width,
                           picture->image.channels, picture->image.type);
    if (canvas->data)
        return STATUS_OK;
    struct bytes *memory = &picture->canvases[picture->canvases_used++ % 2];
    memory->size = 0;
    canvas->data = bytes_extend(memory, height * canvas->stride);
    return STATUS_OK;
}

/* Sets *decoded also if that was done before. */
static enum status decode(struct picture *picture, struct decoded *decoded, struct error *err)
{
    if (picture->image.data) {
        *decoded =
            (struct decoded){picture->image, {0, 0, picture->image.height, picture->image.width}};
        return STATUS_OK;
    }
    enum status st =
        image_decode(image_decoder_of_thread(), picture->encoded, &picture->decoding, decoded, err);
    if (st == STATUS_OK)
        picture->image = decoded->image;
    return st;
}

/* Gives the pixels as *from, and makes the picture a new canvas. */
static enum status redraw(struct picture *picture, uint64_t height, uint64_t width,
                          struct decoded *from, struct error *err)
{
    struct image canvas;
    if (picture_canvas(picture, height, width, &canvas, err) != STATUS_OK ||
        decode(picture, from, err) != STATUS_OK)
        return error_status(err);
    picture->image = canvas;
    return STATUS_OK;
}

static void narrow(struct picture *picture, struct image_window window)
{
    if (picture->image.data) {
        picture->image = image_view(&picture->image, window);
        return;
    }
    struct image_window *crop = &picture->decoding.crop;
    crop->top += window.top;
    crop->left += window.left;
    crop->height = picture->image.height = window.height;
    crop->width = picture->image.width = window.width;
}

enum status picture_reframe(struct picture *picture, struct frame frame, float value,
                            struct error *err)
{
    if (frame_is_inside(frame, picture->image.height, picture->image.width)) {
        narrow(picture, (struct image_window){(uint32_t)frame.top, (uint32_t)frame.left,
                                              (uint32_t)frame.height, (uint32_t)frame.width});
        return STATUS_OK;
    }
    struct decoded from;
    if (redraw(picture, frame.height, frame.width, &from, err) != STATUS_OK)
        return error_status(err);
    image_place(&from.image, &picture->image, -frame.top, -frame.left,
                (struct image_fill){IMAGE_FILL_CONSTANT, value});
    return STATUS_OK;
}

/* Along one side: the source pixels that a part of a resized image is made from. */
struct reach {
    uint32_t first, count;
    double start, length; /* of the part itself, as shares of those pixels */
    uint32_t least;       /* what they may be reduced to, with nothing lost */
};

static struct reach reach_of(uint32_t side, uint32_t resized, int64_t first, uint64_t count)
{
    double scale = (double)side / resized, margin = fmax(scale, 1) + 1;
    double start = (double)first * scale, length = (double)count * scale;
    double low = fmax(0, floor(start - margin)), high = fmin(side, ceil(start + length + margin));
    double pixels = high - low;
    return (struct reach){(uint32_t)low, (uint32_t)pixels, (start - low) / pixels, length / pixels,
                          (uint32_t)ceil(pixels * resized / side)};
}

/* Rounding must not take it past the last pixel. */
static void place_reach(struct reach reach, double offset, double extent, uint32_t side,
                        float *start, float *length)
{
    *start = (float)(offset + reach.start * extent);
    *length = (float)(reach.length * extent);
    while (*length > 0 && (double)*start + *length > side)
        *length = nextafterf(fminf(*length, (float)side - *start), 0);
}

enum status picture_resize(struct picture *picture, uint32_t height, uint32_t width,
                           struct frame part, struct resize_options options, struct error *err)
{
    struct reach rows = reach_of(picture->image.height, height, part.top, part.height);
    struct reach columns = reach_of(picture->image.width, width, part.left, part.width);
    narrow(picture, (struct image_window){rows.first, columns.first, rows.count, columns.count});
    if (picture->may_reduce) {
        picture->decoding.min_height = rows.least;
        picture->decoding.min_width = columns.least;
    }
    struct decoded from;
    if (redraw(picture, part.height, part.width, &from, err) != STATUS_OK)
        return error_status(err);
    if (part.height != height || part.width != width || from.exact.height != from.image.height ||
        from.exact.width != from.image.width) {
        struct resize_area *area = &options.area;
        place_reach(rows, from.exact.top, from.exact.height, from.image.height, &area->top,
                    &area->height);
        place_reach(columns, from.exact.left, from.exact.width, from.image.width, &area->left,
                    &area->width);
    }
    image_resize(&from.image, &picture->image, &options);
    return STATUS_OK;
}

enum status picture_flip(struct picture *picture, struct image_flips flips, struct error *err)
{
    if (!flips.left_right && !flips.up_down)
        return STATUS_OK;
    struct decoded from;
    if (redraw(picture, picture->image.height, picture->image.width, &from, err) != STATUS_OK)
        return error_status(err);
    image_copy(&from.image, &picture->image, flips);
    return STATUS_OK;
}

enum status picture_warp(struct picture *picture, struct warp warp,
                         const struct warp_options *options, struct error *err)
{
    struct decoded from;
    if (redraw(picture, picture->image.height, picture->image.width, &from, err) != STATUS_OK)
        return error_status(err);
    image_warp(&from.image, &picture->image, &warp, options);
    return STATUS_OK;
}

enum status picture_write(struct picture *picture, void *row, bool as_planes, struct error *err)
{
    struct decoded from;
    if (decode(picture, &from, err) != STATUS_OK)
        return error_status(err);
    const struct image *image = &from.image;
    const struct image to =
        image_packed(row, image->height, image->width, image->channels, image->type);
    if (as_planes)
        image_to_planes(image, row);
    else if (image->data != row)
        image_copy(image, &to, (struct image_flips){0});
    return STATUS_OK;
}
