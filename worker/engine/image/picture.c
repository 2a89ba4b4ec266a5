#include "worker/engine/image/picture.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/alloc.h"
#include "common/program/transform.h"

enum pass {
    PASS_COPY,
    PASS_PAD,
    PASS_RESIZE,
    PASS_WARP,
    PASS_SPLIT,
};

struct picture {
    struct tensor holder; /* of the file, or of the source's pixels */
    struct image source;  /* without data while it is a file */
    struct decode_options decoding;

    /* What makes the result from the source. */
    enum pass pass;
    struct frame frame; /* the result; for a pad or a resize, with its place */
    enum dtype type;
    struct resize_options resizing; /* its flips are a copy's too */
    uint32_t resized_height, resized_width;
    bool takes_crop;
    struct warp warp;
    struct warp_options warping; /* its value is a pad's too */
};

static void destroy(void *picture)
{
    tensor_release(&((struct picture *)picture)->holder);
    free(picture);
}

static void set_frame(struct tensor *image, struct frame frame)
{
    struct picture *picture = image->data;
    picture->frame = frame;
    image->type = picture->type;
    image->shape.rank = 3;
    image->shape.dims[0] = (int64_t)frame.height;
    image->shape.dims[1] = (int64_t)frame.width;
    image->shape.dims[2] = picture->source.channels;
}

/* Takes over the holder. */
static void set_source(struct tensor *image, struct tensor holder, struct image source)
{
    struct picture *picture = image->data;
    picture->holder = holder;
    picture->source = source;
    picture->pass = PASS_COPY;
    picture->type = source.type;
    picture->resizing.flips = (struct image_flips){0};
    picture->takes_crop = false;
    set_frame(image, (struct frame){0, 0, source.height, source.width});
}

static struct image pixels_of(const struct tensor *tensor)
{
    const int64_t *dims = tensor->shape.dims;
    return image_packed(tensor->data, (uint32_t)dims[0], (uint32_t)dims[1], (uint32_t)dims[2],
                        tensor->type);
}

static struct tensor create(const struct tensor *holder, struct image source)
{
    struct tensor image = tensor_wrap(alloc_bytes(sizeof(struct picture)), destroy);
    set_source(&image, tensor_share(holder), source);
    return image;
}

struct tensor picture_of(const struct tensor *image)
{
    return tensor_is_picture(image) ? tensor_share(image) : create(image, pixels_of(image));
}

struct tensor picture_of_file(const struct tensor *file, const struct decode_options *options,
                              uint32_t height, uint32_t width)
{
    struct tensor image =
        create(file, image_packed(NULL, height, width, options->channels, decode_dtype(options)));
    struct picture *picture = image.data;
    picture->decoding = *options;
    picture->decoding.crop = (struct image_window){0, 0, height, width};
    return image;
}

bool picture_is_upright(const struct tensor *image)
{
    const struct picture *picture = image->data;
    const int64_t *end = image->shape.dims + image->shape.rank;
    return image->shape.rank >= 3 && end[-3] == (int64_t)picture->frame.height &&
           end[-2] == (int64_t)picture->frame.width && end[-1] == picture->source.channels;
}

bool picture_may_have(uint64_t height, uint64_t width, uint64_t pixel_bytes)
{
    return height * width <= TRANSFORM_ROW_BYTES_MAX / pixel_bytes;
}

static void narrow(struct picture *picture, struct image_window window)
{
    if (picture->source.data) {
        picture->source = image_view(&picture->source, window);
        return;
    }
    struct image_window *crop = &picture->decoding.crop;
    crop->top += window.top;
    crop->left += window.left;
    crop->height = picture->source.height = window.height;
    crop->width = picture->source.width = window.width;
}

/* Decoded pixels last until the thread's next decoding. */
static enum status read_source(const struct picture *picture, struct decoded *out,
                               struct error *err)
{
    if (!picture->source.data)
        return image_decode(image_decoder_of_thread(), *(const struct span *)picture->holder.data,
                            &picture->decoding, out, err);
    *out = (struct decoded){picture->source, {0, 0, picture->source.height, picture->source.width}};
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

static enum status write_resized(struct picture picture, const struct image *to, struct error *err)
{
    uint32_t height = picture.resized_height, width = picture.resized_width;
    struct reach rows = reach_of(picture.source.height, height, picture.frame.top, to->height);
    struct reach columns = reach_of(picture.source.width, width, picture.frame.left, to->width);
    narrow(&picture, (struct image_window){rows.first, columns.first, rows.count, columns.count});
    if (!picture.source.data && picture.decoding.may_reduce) {
        picture.decoding.min_height = rows.least;
        picture.decoding.min_width = columns.least;
    }
    struct decoded from;
    if (read_source(&picture, &from, err) != STATUS_OK)
        return error_status(err);
    if (to->height != height || to->width != width || from.exact.height != from.image.height ||
        from.exact.width != from.image.width) {
        struct resize_area *area = &picture.resizing.area;
        place_reach(rows, from.exact.top, from.exact.height, from.image.height, &area->top,
                    &area->height);
        place_reach(columns, from.exact.left, from.exact.width, from.image.width, &area->left,
                    &area->width);
    }
    image_resize(&from.image, to, &picture.resizing);
    return STATUS_OK;
}

enum status picture_write(const struct tensor *image, void *out, struct error *err)
{
    const struct picture *picture = image->data;
    const struct frame *frame = &picture->frame;
    const struct image to = image_packed(out, (uint32_t)frame->height, (uint32_t)frame->width,
                                         picture->source.channels, picture->type);
    if (picture->pass == PASS_RESIZE)
        return write_resized(*picture, &to, err);
    struct decoded from;
    if (read_source(picture, &from, err) != STATUS_OK)
        return error_status(err);
    if (picture->pass == PASS_PAD)
        image_place(&from.image, &to, -frame->top, -frame->left, picture->warping.fill.value);
    else if (picture->pass == PASS_WARP)
        image_warp(&from.image, &to, &picture->warp, &picture->warping);
    else if (picture->pass == PASS_SPLIT)
        image_to_planes(&from.image, out);
    else
        image_copy(&from.image, &to, picture->resizing.flips);
    return STATUS_OK;
}

static enum status make_pixels(const struct tensor *image, struct tensor *out, struct error *err)
{
    const struct picture *picture = image->data;
    const struct frame *frame = &picture->frame;
    if (!picture_may_have(frame->height, frame->width,
                          picture->source.channels * dtype_size(picture->type)))
        return error_set(err, STATUS_LIMIT,
                         "an image of %" PRIu64 " x %" PRIu64 " is over the limit of %d MiB",
                         frame->height, frame->width, TRANSFORM_ROW_BYTES_MAX >> 20);
    if (tensor_create(picture->type, &image->shape, out, err) != STATUS_OK)
        return error_status(err);
    enum status st = picture_write(image, out->data, err);
    if (st != STATUS_OK)
        tensor_release(out);
    return st;
}

enum status picture_draw(struct tensor *image, struct error *err)
{
    struct tensor pixels = {0};
    if (make_pixels(image, &pixels, err) != STATUS_OK)
        return error_status(err);
    tensor_release(image);
    *image = pixels;
    return STATUS_OK;
}

enum status picture_settle(struct tensor *image, struct error *err)
{
    struct picture *picture = image->data;
    struct image_flips flips = picture->resizing.flips;
    if (picture->pass == PASS_COPY && !flips.left_right && !flips.up_down)
        return STATUS_OK;
    struct tensor pixels = {0};
    set_frame(image, picture->frame);
    if (make_pixels(image, &pixels, err) != STATUS_OK)
        return error_status(err);
    tensor_release(&picture->holder);
    set_source(image, pixels, pixels_of(&pixels));
    return STATUS_OK;
}

static enum status begin_pass(struct tensor *image, enum pass pass, struct error *err)
{
    enum status st = picture_settle(image, err);
    ((struct picture *)image->data)->pass = pass;
    return st;
}

enum status picture_reframe(struct tensor *image, struct frame frame, float value,
                            struct error *err)
{
    struct picture *picture = image->data;
    bool is_inside = frame.top >= 0 && frame.left >= 0 &&
                     (uint64_t)frame.top + frame.height <= picture->frame.height &&
                     (uint64_t)frame.left + frame.width <= picture->frame.width;
    if (is_inside && picture->takes_crop) {
        picture->takes_crop = false;
    } else {
        if (begin_pass(image, is_inside ? PASS_COPY : PASS_PAD, err) != STATUS_OK)
            return error_status(err);
        picture->warping.fill.value = value;
        if (is_inside)
            narrow(picture, (struct image_window){(uint32_t)frame.top, (uint32_t)frame.left,
                                                  (uint32_t)frame.height, (uint32_t)frame.width});
    }
    set_frame(image, frame);
    return STATUS_OK;
}

enum status picture_resize(struct tensor *image, uint32_t height, uint32_t width, enum dtype type,
                           struct resize_options options, bool takes_crop, struct error *err)
{
    struct picture *picture = image->data;
    if (begin_pass(image, PASS_RESIZE, err) != STATUS_OK)
        return error_status(err);
    picture->type = type;
    picture->resizing = options;
    picture->resized_height = height;
    picture->resized_width = width;
    picture->takes_crop = takes_crop;
    set_frame(image, (struct frame){0, 0, height, width});
    return STATUS_OK;
}

enum status picture_flip(struct tensor *image, struct image_flips flips, struct error *err)
{
    struct picture *picture = image->data;
    if ((flips.left_right || flips.up_down) && picture->pass != PASS_COPY &&
        picture->pass != PASS_RESIZE && picture_settle(image, err) != STATUS_OK)
        return error_status(err);
    picture->takes_crop = false;
    picture->resizing.flips.left_right ^= flips.left_right;
    picture->resizing.flips.up_down ^= flips.up_down;
    return STATUS_OK;
}

enum status picture_warp(struct tensor *image, struct warp warp, const struct warp_options *options,
                         struct error *err)
{
    struct picture *picture = image->data;
    enum status st = begin_pass(image, PASS_WARP, err);
    picture->warp = warp;
    picture->warping = *options;
    return st;
}

enum status picture_split(struct tensor *image, struct error *err)
{
    const int64_t *dims = image->shape.dims;
    const struct tensor_shape planes = {3, {dims[2], dims[0], dims[1]}};
    enum status st = dims[2] > 1 ? begin_pass(image, PASS_SPLIT, err) : STATUS_OK;
    image->shape = planes;
    return st;
}
