/* Ops that resize or warp a batch of images: [count, height, width, channels]. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/array/budget.h"
#include "worker/engine/image/picture.h"
#include "worker/engine/ops/conversions.h"
#include "worker/engine/ops/numbers.h"
#include "worker/engine/ops/operands.h"

enum {
    /* At most, that a resize takes for each row and for each value in one. */
    SCRATCH_BYTES = 64
};

/* The last three dimensions of a tensor that is not empty. A type that no image has is seen as
 * bytes, which is enough to move pixels. */
static struct image image_in(const struct tensor *tensor, size_t index)
{
    const int64_t *dims = tensor->shape.dims + tensor->shape.rank - 3;
    enum dtype type = tensor->type == DTYPE_FLOAT32  ? DTYPE_FLOAT32
                      : tensor->type == DTYPE_UINT16 ? DTYPE_UINT16
                                                     : DTYPE_UINT8;
    size_t channels = (size_t)dims[2] * dtype_size(tensor->type) / dtype_size(type);
    struct image image =
        image_packed(tensor->data, (uint32_t)dims[0], (uint32_t)dims[1], (uint32_t)channels, type);
    image.data = image_row(&image, index * image.height);
    return image;
}

static size_t images_in(const struct tensor *tensor)
{
    return tensor_count(tensor) ? shape_count_between(&tensor->shape, 0, tensor->shape.rank - 3)
                                : 0;
}

/* `size` is the input that has the new height and width. */
static enum status result_shape(const struct op_call *call, size_t size, struct tensor_shape *out,
                                struct error *err)
{
    struct tensor_shape shape = operand_shape(call, 0);
    struct integers sides;
    if (call->stacked && !call->stacked[0])
        return operand_refuse_rows(err);
    if (number_kind_of(call->inputs->type) == NUMBER_NONE || call->inputs->type == DTYPE_BOOL)
        return operand_refuse_type(call->inputs, err);
    if (shape.rank != 4 || shape_count_between(&shape, 1, 4) == 0)
        return error_set(err, STATUS_INVALID, "%s is not a batch of images with pixels",
                         tensor_shape_text(&shape));
    if (operand_integers(call, size, RANKS_VECTOR, &sides, err) != STATUS_OK)
        return error_status(err);
    if (sides.count != 2 || sides.values[0] < 1 || sides.values[1] < 1)
        return error_set(err, STATUS_INVALID, "the size must be a height and a width above 0");
    memcpy(shape.dims + 1, sides.values, 2 * sizeof *shape.dims);
    *out = shape;
    return STATUS_OK;
}

static enum status create_result(const struct op_call *call, size_t size, enum dtype type,
                                 struct error *err)
{
    struct tensor_shape shape = {0};
    enum status st = result_shape(call, size, &shape, err);
    return st == STATUS_OK ? result_create(call, type, &shape, call->outputs, err) : st;
}

static enum status resize_picture(const struct op_call *call, enum dtype type, struct error *err)
{
    struct tensor_shape shape = {0};
    if (result_shape(call, 1, &shape, err) != STATUS_OK)
        return error_status(err);
    uint64_t height = (uint64_t)shape.dims[1], width = (uint64_t)shape.dims[2];
    if (!picture_is_upright(call->inputs) || height > SCHEMA_SIDE_MAX || width > SCHEMA_SIDE_MAX ||
        !picture_may_have(height, width, (uint64_t)shape.dims[3] * dtype_size(type)))
        return STATUS_UNSUPPORTED;
    *call->outputs = picture_of(call->inputs);
    enum status st = picture_resize(call->outputs, (uint32_t)height, (uint32_t)width, type,
                                    *(const struct resize_options *)call->settings, false, err);
    call->outputs->shape = shape;
    return st;
}

/* Antialiasing makes each new row at the old width first. That work is bounded by the size of
 * neither image, if the one is wide and the other tall. */
static enum status check_work(const struct image *from, const struct image *to,
                              const struct resize_options *options, struct error *err)
{
    uint64_t values = (uint64_t)to->height * from->width * from->channels;
    if (options->method != RESIZE_ANTIALIASED || values <= TENSOR_BYTES_MAX)
        return STATUS_OK;
    return error_set(err, STATUS_LIMIT,
                     "antialiasing from a width of %" PRIu32 " to a height of %" PRIu32
                     " is past the limit of %d values; reduce the width first",
                     from->width, to->height, TENSOR_BYTES_MAX);
}

static enum status resize_all(const struct op_call *call, const struct tensor *images,
                              struct error *err)
{
    for (size_t i = 0, count = images_in(images); i < count; i++) {
        struct image from = image_in(images, i), to = image_in(call->outputs, i);
        size_t places = ((size_t)from.width + to.width) * to.channels + from.height + to.height;
        if (check_work(&from, &to, call->settings, err) != STATUS_OK ||
            budget_check(places * SCRATCH_BYTES, err) != STATUS_OK ||
            run_context_check(call->context, err) != STATUS_OK)
            return error_status(err);
        image_resize(&from, &to, call->settings);
    }
    return STATUS_OK;
}

static enum status prepare_resize(const struct node *node, void *settings, struct error *err)
{
    bool corners = attribute(node, "align_corners")->flag;
    bool edges = attribute(node, "half_pixel_centers")->flag;
    if (corners && edges)
        return error_set(err, STATUS_INVALID, "align_corners rules out half_pixel_centers");
    *(struct resize_options *)settings = (struct resize_options){
        .method = strcmp(node->op, "ResizeBilinear") == 0 ? RESIZE_BILINEAR : RESIZE_NEAREST,
        .grid = corners ? RESIZE_CORNERS
                : edges ? RESIZE_EDGES
                        : RESIZE_TOP_LEFT};
    return STATUS_OK;
}

static enum status run_nearest(const struct op_call *call, struct error *err)
{
    if (tensor_is_picture(call->inputs))
        return resize_picture(call, call->inputs->type, err);
    if (create_result(call, 1, call->inputs->type, err) != STATUS_OK)
        return error_status(err);
    return resize_all(call, call->inputs, err);
}

static enum status run_blend(const struct op_call *call, struct error *err)
{
    const struct tensor *images = call->inputs;
    if (tensor_is_picture(images))
        return resize_picture(call, DTYPE_FLOAT32, err);
    if (create_result(call, 1, DTYPE_FLOAT32, err) != STATUS_OK)
        return error_status(err);
    if (images->type == DTYPE_UINT8 || images->type == DTYPE_UINT16 ||
        images->type == DTYPE_FLOAT32)
        return resize_all(call, images, err);
    struct tensor floats;
    if (tensor_create(DTYPE_FLOAT32, &images->shape, &floats, err) != STATUS_OK)
        return error_status(err);
    conversions_cast(images, &floats, 0);
    enum status st = resize_all(call, &floats, err);
    tensor_release(&floats);
    return st;
}

static enum status prepare_scale(const struct node *node, void *settings, struct error *err)
{
    if (!attribute_is(node, "kernel_type", "triangle"))
        return error_set(err, STATUS_UNSUPPORTED, "the only methods are bilinear and nearest");
    *(struct resize_options *)settings = (struct resize_options){
        .method =
            attribute_flag_or(node, "antialias", true) ? RESIZE_ANTIALIASED : RESIZE_BILINEAR};
    return STATUS_OK;
}

static bool is_float_pair(const struct tensor *tensor)
{
    return tensor->type == DTYPE_FLOAT32 && tensor->shape.rank == 1 && tensor->shape.dims[0] == 2;
}

/* Only as tf.image.resize uses it: the whole image fills the result. */
static enum status run_scale(const struct op_call *call, struct error *err)
{
    const struct tensor *scale = &call->inputs[2], *shift = &call->inputs[3];
    if (run_blend(call, err) != STATUS_OK)
        return error_status(err);
    bool fills = is_float_pair(scale) && is_float_pair(shift);
    for (int i = 0; fills && i < 2; i++) {
        float whole =
            (float)call->outputs->shape.dims[1 + i] / (float)call->inputs->shape.dims[1 + i];
        fills = fabsf(((const float *)scale->data)[i] / whole - 1) < 1e-6F &&
                ((const float *)shift->data)[i] == 0;
    }
    return fills ? STATUS_OK
                 : error_set(err, STATUS_INVALID, "it can only scale a whole image to the size");
}

static enum status prepare_warp(const struct node *node, void *settings, struct error *err)
{
    static const char *const modes[] = {[IMAGE_FILL_CONSTANT] = "CONSTANT",
                                        [IMAGE_FILL_REFLECT] = "REFLECT",
                                        [IMAGE_FILL_WRAP] = "WRAP",
                                        [IMAGE_FILL_NEAREST] = "NEAREST"};
    struct warp_options *options = settings;
    options->truncates = true;
    options->nearest = attribute_is(node, "interpolation", "NEAREST");
    if (!options->nearest && !attribute_is(node, "interpolation", "BILINEAR"))
        return error_set(err, STATUS_INVALID, "interpolation must be NEAREST or BILINEAR");
    for (; options->fill.mode < COUNT_OF(modes); options->fill.mode++)
        if (!attribute_is_set(node, "fill_mode") ||
            attribute_is(node, "fill_mode", modes[options->fill.mode]))
            return STATUS_OK;
    return error_set(err, STATUS_INVALID, "fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST");
}

static enum status run_warp(const struct op_call *call, struct error *err)
{
    const struct tensor *images = call->inputs, *warps = &call->inputs[1];
    struct warp_options options = *(const struct warp_options *)call->settings;
    if (images->type != DTYPE_UINT8 && images->type != DTYPE_FLOAT32)
        return operand_refuse_type(images, err);
    if (operand_float(call, 3, &options.fill.value, err) != STATUS_OK ||
        create_result(call, 2, images->type, err) != STATUS_OK)
        return error_status(err);
    const int64_t *dims = warps->shape.dims;
    if (warps->type != DTYPE_FLOAT32 || warps->shape.rank != 2 || dims[1] != 8 ||
        (dims[0] != 1 && dims[0] != images->shape.dims[0]))
        return error_set(err, STATUS_INVALID,
                         "transforms must be float32[1,8], or have a row for each image");
    for (size_t i = 0, count = images_in(images); i < count; i++) {
        struct image from = image_in(images, i), to = image_in(call->outputs, i);
        if (run_context_check(call->context, err) != STATUS_OK)
            return error_status(err);
        image_warp(&from, &to, (const struct warp *)warps->data + (dims[0] > 1 ? i : 0), &options);
    }
    return STATUS_OK;
}

#define RESIZES(kernel)                                                                            \
    "resized_images", 2, 2, .use = USE_EDITS, OP_SETTINGS(struct resize_options, prepare_resize),  \
                            OP_WITH_ROWS(kernel)

const struct op resampling_ops[] = {
    {"ImageProjectiveTransformV3", "transformed_images", 4, 4,
     OP_SETTINGS(struct warp_options, prepare_warp), .run = run_warp},
    {"ResizeBilinear", RESIZES(run_blend)},
    {"ResizeNearestNeighbor", RESIZES(run_nearest)},
    {"ScaleAndTranslate", "resized_images", 4, 4, OP_SETTINGS(struct resize_options, prepare_scale),
     .run = run_scale},
    {0},
};
