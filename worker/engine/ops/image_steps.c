/* The steps of a transform that move an image's pixels. They work on pictures, so a run of them
 * costs one pass. What they draw from a row's key can never change. */
#include <math.h>

#include "common/program/shape_rules.h"
#include "worker/engine/image/crop_window.h"
#include "worker/engine/image/picture.h"
#include "worker/engine/ops/operands.h"

/* The attributes of them all. */
struct move {
    const char *name;
    struct rng_place rng;
    struct crop crop;
    uint32_t bottom, right, size;
    enum resize_method method;
    struct image_flips flips;
    struct warp_options warping;
    struct crop_ranges ranges;
    double probability, low, high;
};

static enum status prepare(const struct node *node, void *settings, struct error *err)
{
    static const enum image_fill_mode fills[] = {IMAGE_FILL_REFLECT, IMAGE_FILL_CONSTANT,
                                                 IMAGE_FILL_NEAREST, IMAGE_FILL_WRAP};
    (void)err;
    const double *area = attribute(node, "area")->numbers,
                 *ratio = attribute(node, "ratio")->numbers;
    const struct attribute *amount =
        attribute(node, attribute_is_set(node, "degrees") ? "degrees" : "factor");
    bool vertical = attribute_is(node, "axis", "vertical");
    bool nearest = attribute_is(node, "method", "nearest");
    *(struct move *)settings =
        (struct move){.name = node->op,
                      .rng = rng_place_of(node),
                      .crop = crop_of(node),
                      .bottom = (uint32_t)attribute(node, "bottom")->integer,
                      .right = (uint32_t)attribute(node, "right")->integer,
                      .size = (uint32_t)attribute(node, "size")->integer,
                      .method = attribute_is(node, "method", "antialias") ? RESIZE_ANTIALIASED
                                : nearest                                 ? RESIZE_NEAREST
                                                                          : RESIZE_BILINEAR,
                      .flips = {!vertical, vertical},
                      .warping = {.nearest = nearest,
                                  .fill = {fills[attribute(node, "fill")->integer],
                                           (float)attribute(node, "value")->number}},
                      .ranges = area ? (struct crop_ranges){area[0], area[1], ratio[0], ratio[1]}
                                     : (struct crop_ranges){0},
                      .probability = attribute(node, "probability")->number,
                      .low = amount->number,
                      .high = amount->numbers ? amount->numbers[1] : amount->number};
    return STATUS_OK;
}

/* One run of a step. */
struct moving {
    const struct move *move;
    struct tensor *image; /* the output, a picture */
    uint32_t height, width;
    bool draws; /* it is a random step, and the job augments */
    struct random random;
};

static struct moving begin(const struct op_call *call)
{
    const int64_t *sides = call->inputs->shape.dims;
    struct moving it = {.move = call->settings,
                        .image = call->outputs,
                        .height = (uint32_t)sides[0],
                        .width = (uint32_t)sides[1]};
    it.draws = rng_streams_at(&call->context->rng, &it.move->rng, &it.random);
    *it.image = picture_of(call->inputs);
    return it;
}

static enum status resize(const struct moving *it, uint32_t height, uint32_t width,
                          struct error *err)
{
    /* Rounding in a part's edges could make another pixel the nearest. */
    return picture_resize(it->image, height, width, it->image->type,
                          (struct resize_options){.method = it->move->method},
                          it->move->method != RESIZE_NEAREST, err);
}

static enum status run_resize(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    return resize(&it, it.move->crop.height, it.move->crop.width, err);
}

static enum status run_resize_shorter(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    return resize(&it, shape_scaled_side(it.move->size, it.height, it.width),
                  shape_scaled_side(it.move->size, it.width, it.height), err);
}

static enum status run_resized_crop(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    const struct crop *size = &it.move->crop;
    struct crop_ranges ranges = it.move->ranges;
    if (!it.draws)
        ranges.ratio_least = ranges.ratio_most = (double)size->width / size->height;
    struct image_window window =
        it.draws ? crop_window_inception(&it.random, it.height, it.width, &ranges)
                 : crop_window_largest(it.height, it.width, &ranges);
    const struct frame frame = {window.top, window.left, window.height, window.width};
    if (picture_settle(it.image, err) != STATUS_OK ||
        picture_reframe(it.image, frame, 0, err) != STATUS_OK)
        return error_status(err);
    return resize(&it, size->height, size->width, err);
}

static struct frame centred(const struct moving *it)
{
    const struct crop *crop = &it->move->crop;
    return (struct frame){((int64_t)it->height - crop->height) / 2,
                          ((int64_t)it->width - crop->width) / 2, crop->height, crop->width};
}

static enum status run_center_crop(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    return picture_reframe(it.image, centred(&it), 0, err);
}

static enum status run_crop(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    const struct crop *crop = &it.move->crop;
    if (crop_check_fit(crop, it.height, it.width, err) != STATUS_OK) {
        err->status = STATUS_BAD_DATA;
        return error_wrap(err, "%s", it.move->name);
    }
    struct frame frame = {crop->top, crop->left, crop->height, crop->width};
    if (it.draws) {
        struct image_window window =
            crop_window_anywhere(&it.random, it.height + 2 * crop->padding,
                                 it.width + 2 * crop->padding, crop->height, crop->width);
        frame.top = (int64_t)window.top - crop->padding;
        frame.left = (int64_t)window.left - crop->padding;
    } else if (it.move->rng.is_random) {
        frame = centred(&it);
    }
    return picture_reframe(it.image, frame, it.move->warping.fill.value, err);
}

static enum status run_pad(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    const struct move *pad = it.move;
    const struct frame frame = {-(int64_t)pad->crop.top, -(int64_t)pad->crop.left,
                                (uint64_t)pad->crop.top + it.height + pad->bottom,
                                (uint64_t)pad->crop.left + it.width + pad->right};
    return picture_reframe(it.image, frame, pad->warping.fill.value, err);
}

static enum status run_flip(const struct op_call *call, struct error *err)
{
    struct moving it = begin(call);
    bool flips =
        !it.move->rng.is_random || (it.draws && random_float(&it.random) < it.move->probability);
    return picture_flip(it.image, flips ? it.move->flips : (struct image_flips){0}, err);
}

static enum status warp(const struct op_call *call, bool rotates, struct error *err)
{
    struct moving it = begin(call);
    double amount = it.move->low;
    if (it.draws)
        amount += random_float(&it.random) * (it.move->high - it.move->low);
    else if (it.move->rng.is_random)
        return picture_settle(it.image, err);
    return picture_warp(
        it.image,
        rotates ? warp_rotation((float)(amount * M_PI / 180), it.height, it.width)
                : warp_zoom((float)(1 / amount), (float)(1 / amount), it.height, it.width),
        &it.move->warping, err);
}

static enum status run_rotate(const struct op_call *call, struct error *err)
{
    return warp(call, true, err);
}

static enum status run_zoom(const struct op_call *call, struct error *err)
{
    return warp(call, false, err);
}

static enum status run_channels_first(const struct op_call *call, struct error *err)
{
    return picture_split(begin(call).image, err);
}

#define MOVES(name, kernel, ...)                                                                   \
    name, NULL, 1, 1, .use = USE_EDITS, OP_SETTINGS(struct move, prepare), .run = (kernel),        \
                      OP_SCHEMA({name}, __VA_ARGS__)
#define MARGIN(name, otherwise) WHOLE(name, otherwise, 0, SCHEMA_SIDE_MAX)
#define SIZE WHOLE("height", NULL, 1, SCHEMA_SIDE_MAX), WHOLE("width", NULL, 1, SCHEMA_SIDE_MAX)
#define METHOD WORD("method", "bilinear", "bilinear nearest antialias")
#define AXIS WORD("axis", "horizontal", "horizontal vertical")
#define VALUE ANY("value", FORM_NUMBER, "0")
#define WARPING                                                                                    \
    WORD("fill", "reflect", "reflect constant nearest wrap"), VALUE,                               \
        WORD("method", "bilinear", "bilinear nearest")

const struct op image_step_ops[] = {
    {MOVES("resize", run_resize, SHAPE_SIZED, {SIZE, METHOD},
           "Resizes to exactly that size. `bilinear` and `nearest` are those of `tf.image.resize`. "
           "`antialias` is the bilinear of Pillow and torchvision")},
    {MOVES("resize_shorter", run_resize_shorter, SHAPE_SHORTER,
           {WHOLE("size", NULL, 1, SCHEMA_SIDE_MAX), METHOD},
           "Makes the shorter side `size`, and the other in proportion, rounded down")},
    {MOVES("crop", run_crop, SHAPE_CROPPED, {MARGIN("top", NULL), MARGIN("left", NULL), SIZE},
           "Keeps that window, which must lie inside the image")},
    {MOVES("center_crop", run_center_crop, SHAPE_SIZED, {SIZE},
           "Keeps the middle. Pads a smaller image with 0, as `tf.image.resize_with_crop_or_pad`")},
    {MOVES("random_crop", run_crop, SHAPE_CROPPED, {SIZE, MARGIN("padding", "0"), VALUE},
           "Pads every side, then takes any window. The padded image must be large enough"),
     .is_random = true},
    {MOVES("random_resized_crop", run_resized_crop, SHAPE_SIZED,
           {SIZE, NUMERIC("area", FORM_RANGE, "[0.08, 1]", 0.0001, 1),
            NUMERIC("ratio", FORM_RANGE, "[3/4, 4/3]", 0.001, 1000), METHOD},
           "Resizes Inception's crop, distributed as torchvision's `RandomResizedCrop`"),
     .is_random = true},
    {MOVES("flip", run_flip, SHAPE_SAME, {AXIS},
           "Mirrors the image. The other axis is `vertical`")},
    {MOVES("random_flip", run_flip, SHAPE_SAME,
           {AXIS, NUMERIC("probability", FORM_NUMBER, "0.5", 0, 1)}, "Mirrors some of the images"),
     .is_random = true},
    {MOVES("pad", run_pad, SHAPE_PADDED,
           {MARGIN("top", NULL), MARGIN("left", "top"), MARGIN("bottom", "top"),
            MARGIN("right", "left"), VALUE},
           "Adds a border")},
    {MOVES("rotate", run_rotate, SHAPE_SAME,
           {NUMERIC("degrees", FORM_NUMBER, NULL, -360, 360), WARPING},
           "Turns anticlockwise, and keeps the size. `fill` is Keras' `reflect`, `constant` (with "
           "`value`), `nearest` or `wrap`. The other method is `nearest`")},
    {MOVES("random_rotate", run_rotate, SHAPE_SAME,
           {NUMERIC("degrees", FORM_SPREAD, NULL, -360, 360), WARPING},
           "Rotates by an angle from `[low, high]`. A number `D` means `[-D, D]`"),
     .is_random = true},
    {MOVES("zoom", run_zoom, SHAPE_SAME, {NUMERIC("factor", FORM_NUMBER, NULL, 0.01, 100), WARPING},
           "Magnifies about the centre if `factor` is above 1, and keeps the size. The other "
           "arguments are those of `rotate`")},
    {MOVES("random_zoom", run_zoom, SHAPE_SAME,
           {{"factor", FORM_SPREAD, .least = 0.01, .most = 100, .middle = 1}, WARPING},
           "Zooms by a factor from `[low, high]`. A number `F` means `[1 - F, 1 + F]`"),
     .is_random = true},
    {MOVES("channels_first", run_channels_first, SHAPE_PLANES,
           .doc = "Gives `[channels, height, width]`, as PyTorch wants")},
    {0},
};
