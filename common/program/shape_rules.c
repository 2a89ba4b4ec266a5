#include "common/program/shape_rules.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/minmax.h"
#include "common/program/parsed.h"

static uint32_t whole(const struct node *node, const char *name)
{
    return (uint32_t)attribute(node, name)->integer;
}

struct crop crop_of(const struct node *node)
{
    return (struct crop){whole(node, "top"), whole(node, "left"), whole(node, "height"),
                         whole(node, "width"), whole(node, "padding")};
}

enum status crop_check_fit(const struct crop *crop, uint32_t height, uint32_t width,
                           struct error *err)
{
    int64_t least_height = (int64_t)crop->top + crop->height - 2 * (int64_t)crop->padding;
    int64_t least_width = (int64_t)crop->left + crop->width - 2 * (int64_t)crop->padding;
    if (height < least_height || width < least_width)
        return error_set(err, STATUS_INVALID,
                         "the image is %u x %u, and must be at least %" PRId64 " x %" PRId64,
                         height, width, max_i64(1, least_height), max_i64(1, least_width));
    return STATUS_OK;
}

uint32_t shape_scaled_side(uint32_t size, uint32_t side, uint32_t other_side)
{
    return (uint32_t)min_u64((uint64_t)size * side / min_u64(side, other_side), INT32_MAX);
}

/* The checks follow the image through the steps. Its height is 0 while it depends on the record. */

static enum status check_bytes(uint64_t elements, enum dtype dtype, struct error *err)
{
    if (elements > TRANSFORM_ROW_BYTES_MAX / dtype_size(dtype))
        return error_set(err, STATUS_INVALID, "a record's result may have at most %d MiB",
                         TRANSFORM_ROW_BYTES_MAX >> 20);
    return STATUS_OK;
}

static enum status set_size(struct transform *transform, uint32_t height, uint32_t width,
                            struct error *err)
{
    transform->height = height;
    transform->width = width;
    return check_bytes((uint64_t)height * width * transform->channels, transform->output.sent_dtype,
                       err);
}

static enum dtype pixel_dtype(const struct node *node, struct transform_input input)
{
    for (enum dtype dtype = 0; dtype < DTYPE_END; dtype++)
        if (attribute_is(node, "dtype", dtype_name(dtype)))
            return dtype;
    /* tf.Example has no other list of integers than int64, so that is what holds 8-bit pixels. */
    if (input.is_string || input.dtype == DTYPE_UINT8 || input.dtype == DTYPE_INT64)
        return DTYPE_UINT8;
    return input.dtype == DTYPE_UINT16 ? DTYPE_UINT16 : DTYPE_FLOAT32;
}

static enum status check_beginning(struct transform *transform, const struct node *node,
                                   bool decodes, struct error *err)
{
    struct transform_input input = transform->input;
    uint32_t height = whole(node, "height"), width = whole(node, "width");
    uint32_t channels = transform->channels = whole(node, "channels");
    if (decodes && !input.is_string)
        return error_set(err, STATUS_INVALID,
                         "it needs a feature that is one string; for numbers, begin with reshape");
    if (decodes && channels == 2)
        return error_set(err, STATUS_INVALID, "channels must be 1, 3 or 4");
    if (decodes && !attribute_is(node, "palette", "auto") && channels != 1)
        return error_set(err, STATUS_INVALID, "palette is for channels=1; more give the colours");
    if (!height != !width)
        return error_set(err, STATUS_INVALID, "give both a height and a width, or neither");
    if (!input.is_string && (uint64_t)height * width * channels != input.elements)
        return error_set(err, STATUS_INVALID, "the feature has %u values, not %u x %u x %u",
                         input.elements, height, width, channels);
    transform->output.dtype = transform->output.sent_dtype = pixel_dtype(node, input);
    return set_size(transform, height, width, err);
}

static enum status check_fill_value(const struct transform *transform, double value,
                                    struct error *err)
{
    enum dtype dtype = transform->output.sent_dtype;
    double most = dtype == DTYPE_UINT8 ? UINT8_MAX : UINT16_MAX;
    if (dtype != DTYPE_FLOAT32 && (value < 0 || value > most || value != floor(value)))
        return error_set(err, STATUS_INVALID, "value must be a whole number from 0 to %g for %s",
                         most, dtype_name(dtype));
    return STATUS_OK;
}

static enum status check_move(struct transform *transform, const struct node *node,
                              enum shape_rule rule, struct error *err)
{
    uint32_t height = transform->height, width = transform->width;
    const struct crop crop = crop_of(node);
    if (attribute_is(transform->nodes, "palette", "indices") && attribute_is_set(node, "method") &&
        !attribute_is(node, "method", "nearest"))
        return error_set(err, STATUS_INVALID,
                         "it would blend the indices into others, so give it method=nearest");
    if (rule == SHAPE_SAME_INTEGERS && dtype_is_real(transform->output.sent_dtype))
        return error_set(err, STATUS_INVALID, "it needs an image of uint8 or uint16");
    if (check_fill_value(transform, attribute(node, "value")->number, err) != STATUS_OK ||
        (height && rule == SHAPE_CROPPED && crop_check_fit(&crop, height, width, err) != STATUS_OK))
        return error_status(err);
    if (rule == SHAPE_SIZED || rule == SHAPE_CROPPED)
        return set_size(transform, crop.height, crop.width, err);
    if (height && rule == SHAPE_PADDED)
        return set_size(transform, crop.top + height + whole(node, "bottom"),
                        crop.left + width + whole(node, "right"), err);
    if (height && rule == SHAPE_SHORTER)
        return set_size(transform, shape_scaled_side(whole(node, "size"), height, width),
                        shape_scaled_side(whole(node, "size"), width, height), err);
    return STATUS_OK;
}

static enum status check_step(struct transform *transform, size_t at, struct error *err)
{
    const struct node *node = &transform->nodes[at];
    enum shape_rule rule = transform->schemas[at]->rule;
    if (rule == SHAPE_ONE_HOT)
        return error_set(err, STATUS_INVALID, "it must be the only step");
    if (at == 0 && rule > SHAPE_RESHAPED)
        return error_set(err, STATUS_INVALID, "it needs an image, so begin with %s",
                         transform->input.is_string ? "decode_image" : "reshape");
    if (rule == SHAPE_FLOAT)
        return finish_add(transform, node, err);
    if (rule == SHAPE_PLANES && transform->channels_first)
        return error_set(err, STATUS_INVALID, "the channels are first already");
    if (rule == SHAPE_PLANES) {
        transform->channels_first = true;
        return STATUS_OK;
    }
    if (at > 0 && rule <= SHAPE_RESHAPED)
        return error_set(err, STATUS_INVALID, "it must be the first step");
    if (at > transform->first_finish)
        return error_set(err, STATUS_INVALID, "it must come before %s",
                         transform->nodes[transform->first_finish].op);
    transform->first_finish++;
    return at == 0 ? check_beginning(transform, node, rule == SHAPE_DECODED, err)
                   : check_move(transform, node, rule, err);
}

static enum status set_shape(struct transform_output *output, const uint32_t *shape, uint32_t rank,
                             struct error *err)
{
    uint64_t elements = 1;
    for (output->rank = 0; output->rank < rank; output->rank++)
        elements *= output->shape[output->rank] = shape[output->rank];
    output->elements = (uint32_t)elements;
    return check_bytes(elements, output->dtype, err);
}

static enum status check_image(struct transform *transform, struct error *err)
{
    for (size_t at = 0; at < transform->step_count; at++)
        if (check_step(transform, at, err) != STATUS_OK)
            return error_wrap(err, "%s", transform->nodes[at].op);
    if (transform->height == 0)
        return error_set(err, STATUS_INVALID,
                         "a batch needs images of one size: resize or crop them, or if they all "
                         "have one already, give it, as in %s(height=32, width=32)",
                         transform->nodes[0].op);
    const uint32_t sides[] = {transform->channels, transform->height, transform->width,
                              transform->channels};
    return set_shape(&transform->output, sides + !transform->channels_first, 3, err);
}

static enum status check_one_hot(struct transform *transform, struct error *err)
{
    if (transform->input.is_string)
        return error_set(err, STATUS_INVALID, "one_hot: it needs whole numbers, not a string");
    transform->output.dtype = DTYPE_FLOAT32;
    transform->output.sent_dtype = DTYPE_UINT8;
    const uint32_t sides[] = {transform->input.elements, whole(transform->nodes, "depth")};
    bool is_scalar = transform->input.elements == 1;
    return set_shape(&transform->output, sides + is_scalar, 2 - is_scalar, err);
}

enum status shape_infer(struct transform *transform, struct error *err)
{
    return transform->step_count == 1 && transform->schemas[0]->rule == SHAPE_ONE_HOT
               ? check_one_hot(transform, err)
               : check_image(transform, err);
}
