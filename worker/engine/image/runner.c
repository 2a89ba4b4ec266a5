#include "worker/engine/image/runner.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "common/array/convert.h"
#include "common/program/parsed.h"
#include "worker/engine/image/crop_window.h"
#include "worker/engine/image/picture.h"

/* Where the order's keys have 0 for the shards and 1 for a window. */
enum {
    DRAWS_STREAM = 2
};

/* One record's walk through the steps. A step may take over those that follow it. */
struct walk {
    struct picture picture;
    const struct step *next, *end;
    void *row; /* NULL if the last step cannot write there */
    bool augments;
    uint64_t seed, random_steps;
};

void runner_free(struct runner *runner)
{
    bytes_free(&runner->canvases[0]);
    bytes_free(&runner->canvases[1]);
}

uint64_t transform_field_key(const struct transform *transform, const char *feature,
                             uint32_t repeats)
{
    uint32_t shared = transform->steps[0].key;
    return shared ? shared : XXH64(feature, strlen(feature), repeats);
}

static uint64_t seed_of(const struct draw_key *key)
{
    const uint64_t parts[] = {key->epoch, DRAWS_STREAM, key->shard, key->record, key->field};
    uint64_t seed = key->seed;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        seed = random_derive(seed, parts[i]);
    return seed;
}

/* Only random steps are numbered, so adding any other changes no draw. */
static struct random next_stream(struct walk *walk)
{
    return (struct random){random_derive(walk->seed, walk->random_steps++)};
}

/* Call it before the last thing that a step does to the picture. */
static struct picture *aimed(struct walk *walk)
{
    walk->picture.destination = walk->next == walk->end ? walk->row : NULL;
    return &walk->picture;
}

static bool next_is(const struct walk *walk, enum step_kind first, enum step_kind last)
{
    return walk->next < walk->end && walk->next->kind >= first && walk->next->kind <= last;
}

static struct image_flips take_flips(struct walk *walk)
{
    struct image_flips flips = {0};
    while (next_is(walk, STEP_FLIP, STEP_RANDOM_FLIP)) {
        const struct step *step = walk->next++;
        if (step->kind == STEP_RANDOM_FLIP) {
            struct random random = next_stream(walk);
            if (!walk->augments || random_float(&random) >= step->probability)
                continue;
        }
        bool *flip = step->axis == AXIS_HORIZONTAL ? &flips.left_right : &flips.up_down;
        *flip = !*flip;
    }
    return flips;
}

/* Takes a crop or a pad, of an image of this size. */
static enum status take_frame(struct walk *walk, uint32_t height, uint32_t width,
                              struct frame *frame, struct error *err)
{
    const struct step *step = walk->next++;
    if (step_check_fit(step, height, width, err) != STATUS_OK) {
        err->status = STATUS_BAD_DATA;
        return error_wrap(err, "%s", step->name);
    }
    *frame = (struct frame){((int64_t)height - step->height) / 2,
                            ((int64_t)width - step->width) / 2, step->height, step->width};
    if (step->kind == STEP_CROP) {
        *frame = (struct frame){step->top, step->left, step->height, step->width};
    } else if (step->kind == STEP_PAD) {
        *frame = (struct frame){-(int64_t)step->top, -(int64_t)step->left,
                                (uint64_t)step->top + height + step->bottom,
                                (uint64_t)step->left + width + step->right};
    } else if (step->kind == STEP_RANDOM_CROP && walk->augments) {
        struct random random = next_stream(walk);
        struct image_window window =
            crop_window_anywhere(&random, height + 2 * step->padding, width + 2 * step->padding,
                                 step->height, step->width);
        frame->top = (int64_t)window.top - step->padding;
        frame->left = (int64_t)window.left - step->padding;
    }
    return STATUS_OK;
}

static enum status reframe(struct walk *walk, struct error *err)
{
    const struct image *image = &walk->picture.image;
    float value = (float)walk->next->value;
    struct frame frame = {0};
    if (take_frame(walk, image->height, image->width, &frame, err) != STATUS_OK)
        return error_status(err);
    return picture_reframe(aimed(walk), frame, value, err);
}

/* The part of a resized image that the next step leaves, if it is one that only crops. */
static struct frame take_part(struct walk *walk, uint32_t height, uint32_t width, struct error *err)
{
    struct walk ahead = *walk;
    struct frame part = {0};
    if (!next_is(walk, STEP_CROP, STEP_RANDOM_CROP) ||
        take_frame(&ahead, height, width, &part, err) != STATUS_OK ||
        !frame_is_inside(part, height, width))
        return (struct frame){0, 0, height, width};
    *walk = ahead;
    return part;
}

static struct frame inception_frame(struct walk *walk, const struct step *step)
{
    const struct image *image = &walk->picture.image;
    struct crop_ranges ranges = {step->area.low, step->area.high, step->ratio.low,
                                 step->ratio.high};
    struct image_window window;
    if (walk->augments) {
        struct random random = next_stream(walk);
        window = crop_window_inception(&random, image->height, image->width, &ranges);
    } else {
        ranges.ratio_least = ranges.ratio_most = (double)step->width / step->height;
        window = crop_window_largest(image->height, image->width, &ranges);
    }
    return (struct frame){window.top, window.left, window.height, window.width};
}

static enum status resize(struct walk *walk, struct error *err)
{
    static const enum resize_method methods[] = {[METHOD_BILINEAR] = RESIZE_BILINEAR,
                                                 [METHOD_NEAREST] = RESIZE_NEAREST,
                                                 [METHOD_ANTIALIAS] = RESIZE_ANTIALIASED};
    const struct step *step = walk->next++;
    const struct image *image = &walk->picture.image;
    uint32_t height = step->height, width = step->width;
    if (step->kind == STEP_RESIZE_SHORTER) {
        height = step_scaled_side(step, image->height, image->width);
        width = step_scaled_side(step, image->width, image->height);
    }
    if (step->kind == STEP_RANDOM_RESIZED_CROP &&
        picture_reframe(&walk->picture, inception_frame(walk, step), 0, err) != STATUS_OK)
        return error_status(err);
    /* Rounding in a part's edges could make another pixel the nearest. */
    struct frame part = step->method == METHOD_NEAREST ? (struct frame){0, 0, height, width}
                                                       : take_part(walk, height, width, err);
    struct resize_options options = {.method = methods[step->method], .flips = take_flips(walk)};
    return picture_resize(aimed(walk), height, width, part, options, err);
}

static enum status warp(struct walk *walk, struct error *err)
{
    static const enum image_fill_mode modes[] = {[STEP_FILL_REFLECT] = IMAGE_FILL_REFLECT,
                                                 [STEP_FILL_CONSTANT] = IMAGE_FILL_CONSTANT,
                                                 [STEP_FILL_NEAREST] = IMAGE_FILL_NEAREST,
                                                 [STEP_FILL_WRAP] = IMAGE_FILL_WRAP};
    bool rotates = next_is(walk, STEP_ROTATE, STEP_RANDOM_ROTATE);
    const struct step *step = walk->next++;
    struct range range = rotates ? step->degrees : step->factor;
    double amount = range.low;
    if (step->kind == STEP_RANDOM_ROTATE || step->kind == STEP_RANDOM_ZOOM) {
        if (!walk->augments)
            return STATUS_OK;
        struct random random = next_stream(walk);
        amount += random_float(&random) * (range.high - range.low);
    }
    uint32_t height = walk->picture.image.height, width = walk->picture.image.width;
    const struct warp_options options = {.nearest = step->method == METHOD_NEAREST,
                                         .fill = {modes[step->fill], (float)step->value}};
    return picture_warp(aimed(walk),
                        rotates
                            ? warp_rotation((float)(amount * M_PI / 180), height, width)
                            : warp_zoom((float)(1 / amount), (float)(1 / amount), height, width),
                        &options, err);
}

static enum status move_pixels(struct walk *walk, struct error *err)
{
    switch (walk->next->kind) {
    case STEP_RESIZE:
    case STEP_RESIZE_SHORTER:
    case STEP_RANDOM_RESIZED_CROP:
        return resize(walk, err);
    case STEP_FLIP:
    case STEP_RANDOM_FLIP: {
        struct image_flips flips = take_flips(walk);
        return picture_flip(aimed(walk), flips, err);
    }
    case STEP_ROTATE:
    case STEP_RANDOM_ROTATE:
    case STEP_ZOOM:
    case STEP_RANDOM_ZOOM:
        return warp(walk, err);
    default:
        return reframe(walk, err);
    }
}

/* One channel is how masks are read, whose numbers must not be changed unasked. */
static enum status check_intent(const struct step *step, const struct image_header *header,
                                struct error *err)
{
    if (step->channels != 1)
        return STATUS_OK;
    if (step->palette == PALETTE_AUTO && !image_palette_is_identity(&header->palette))
        return error_set(
            err, STATUS_INVALID,
            "this %s has a palette, so say what its one channel is to hold: %s(1, palette=indices) "
            "gives the indices, such as a mask's class numbers, and palette=grey the colours as "
            "grey levels",
            image_format_name(header->format), step->name);
    if (header->bits == 16 && header->stored_channels <= 2 && step->dtype == STEP_UINT8 &&
        (!step->dtype_is_given || step->palette == PALETTE_INDICES))
        return error_set(
            err, STATUS_INVALID, "this PNG has values of 16 bits: %s(1, dtype=uint16) keeps them%s",
            step->name,
            step->palette == PALETTE_INDICES ? "" : ", and dtype=uint8 gives their high bytes");
    return STATUS_OK;
}

static enum status begin_encoded(struct walk *walk, const struct transform *transform,
                                 struct span value, struct error *err)
{
    const struct step *step = walk->next++;
    struct picture *picture = &walk->picture;
    picture->may_reduce = step->reduce;
    picture->decoding =
        (struct decode_options){.channels = step->channels,
                                .as_uint16 = transform->output.sent_dtype == DTYPE_UINT16,
                                .fast_dct = step->dct == DCT_FAST,
                                .indices = step->palette == PALETTE_INDICES,
                                .plain_upsampling = !step->fancy_upscaling};
    struct image_header header;
    if (image_read_header(value, &header, err) != STATUS_OK ||
        check_intent(step, &header, err) != STATUS_OK)
        return error_status(err);
    picture_from_encoded(picture, value, &header);
    const struct image *image = &picture->image;
    if (step->height && (image->height != step->height || image->width != step->width))
        return error_set(err, STATUS_BAD_DATA, "%s: the image is %u x %u, not %u x %u", step->name,
                         image->height, image->width, step->height, step->width);
    return STATUS_OK;
}

static enum status begin_raw(struct walk *walk, const struct transform *transform,
                             struct span value, enum dtype dtype, struct error *err)
{
    const struct step *step = walk->next++;
    enum dtype to = transform->output.sent_dtype, from = transform->input.is_string ? to : dtype;
    size_t elements = (size_t)step->height * step->width * step->channels;
    if (value.size != elements * dtype_size(from))
        return error_set(err, STATUS_BAD_DATA, "reshape: %zu bytes are not %u x %u x %u of %s%s",
                         value.size, step->height, step->width, step->channels, dtype_name(from),
                         image_sniff(value) ? "; they look like an image file, so use decode_image"
                                            : "");
    struct image *image = &walk->picture.image;
    *image = image_packed((void *)value.data, step->height, step->width, step->channels, to);
    if (from == DTYPE_UINT8 && to == DTYPE_UINT8) /* which needs no alignment either */
        return STATUS_OK;
    if (picture_canvas(aimed(walk), step->height, step->width, image, err) != STATUS_OK)
        return error_status(err);
    const struct converter converter = converter_make(to, 1);
    if (!converter_run(&converter, image->data, value.data, from, elements))
        return error_set(err, STATUS_BAD_DATA,
                         "reshape: there is a value that %s cannot hold; give it dtype=float32",
                         dtype_name(to));
    return STATUS_OK;
}

static enum status one_hot(const struct transform *transform, struct span value, enum dtype dtype,
                           uint8_t *row, struct error *err)
{
    const struct converter converter = converter_make(DTYPE_FLOAT64, 1);
    uint32_t depth = transform->steps[0].depth;
    ASSERT(value.size == transform->input.elements * dtype_size(dtype));
    memset(row, 0, transform->output.elements);
    for (size_t i = 0; i < transform->input.elements; i++, row += depth) {
        double label = NAN;
        converter_run(&converter, &label, value.data + i * dtype_size(dtype), dtype, 1);
        if (!(label >= 0 && label < depth && label == floor(label)))
            return error_set(err, STATUS_BAD_DATA,
                             "one_hot: %.17g is not a whole number from 0 to %u", label, depth - 1);
        row[(size_t)label] = 1;
    }
    return STATUS_OK;
}

enum status runner_run(struct runner *runner, const struct transform *transform, struct span value,
                       enum dtype dtype, const struct draw_key *key, void *row, struct error *err)
{
    if (transform->steps[0].kind == STEP_ONE_HOT)
        return one_hot(transform, value, dtype, row, err);
    bool as_planes = transform->channels_first && transform->channels > 1;
    struct walk walk = {.picture = {.canvases = runner->canvases},
                        .next = transform->steps,
                        .end = transform->steps + transform->first_finish,
                        .row = as_planes ? NULL : row,
                        .augments = !key->no_augment,
                        .seed = seed_of(key)};
    enum status st = walk.next->kind == STEP_DECODE
                         ? begin_encoded(&walk, transform, value, err)
                         : begin_raw(&walk, transform, value, dtype, err);
    while (st == STATUS_OK && walk.next < walk.end)
        st = move_pixels(&walk, err);
    return st == STATUS_OK ? picture_write(&walk.picture, row, as_planes, err) : st;
}
