#include "common/program/parsed.h"

#include <math.h>
#include <string.h>

#include "common/base/alloc.h"

static enum status take_steps(const char *text, struct transform *transform, struct error *err)
{
    if (strnlen(text, TRANSFORM_TEXT_BYTES_MAX + 1) > TRANSFORM_TEXT_BYTES_MAX)
        return error_set(err, STATUS_INVALID, "a transform has at most %d bytes",
                         TRANSFORM_TEXT_BYTES_MAX);
    size_t capacity = 0;
    for (bool more = true; more; transform->step_count++) {
        if (transform->step_count == TRANSFORM_STEPS_MAX)
            return error_set(err, STATUS_INVALID, "a transform has at most %d steps",
                             TRANSFORM_STEPS_MAX);
        transform->steps = alloc_grow(transform->steps, &capacity, transform->step_count + 1,
                                      sizeof *transform->steps);
        struct call call;
        if (syntax_take_call(&text, &call, &more, err) != STATUS_OK ||
            step_from_call(&call, &transform->steps[transform->step_count], err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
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

static enum dtype pixel_dtype(const struct step *step, struct transform_input input)
{
    if (step->dtype != STEP_AUTO)
        return step->dtype == STEP_UINT8    ? DTYPE_UINT8
               : step->dtype == STEP_UINT16 ? DTYPE_UINT16
                                            : DTYPE_FLOAT32;
    /* tf.Example has no other list of integers than int64, so that is what holds 8-bit pixels. */
    if (input.is_string || input.dtype == DTYPE_UINT8 || input.dtype == DTYPE_INT64)
        return DTYPE_UINT8;
    return input.dtype == DTYPE_UINT16 ? DTYPE_UINT16 : DTYPE_FLOAT32;
}

static enum status check_beginning(struct transform *transform, const struct step *step,
                                   struct error *err)
{
    struct transform_input input = transform->input;
    if (step->kind == STEP_DECODE && !input.is_string)
        return error_set(err, STATUS_INVALID,
                         "it needs a feature that is one string; for numbers, begin with reshape");
    if (step->kind == STEP_DECODE && step->channels == 2)
        return error_set(err, STATUS_INVALID, "channels must be 1, 3 or 4");
    if (step->palette != PALETTE_AUTO && step->channels != 1)
        return error_set(err, STATUS_INVALID, "palette is for channels=1; more give the colours");
    if (!step->height != !step->width)
        return error_set(err, STATUS_INVALID, "give both a height and a width, or neither");
    uint64_t elements = (uint64_t)step->height * step->width * step->channels;
    if (!input.is_string && elements != input.elements)
        return error_set(err, STATUS_INVALID, "the feature has %u values, not %u x %u x %u",
                         input.elements, step->height, step->width, step->channels);
    transform->channels = step->channels;
    transform->output.dtype = transform->output.sent_dtype = pixel_dtype(step, input);
    return set_size(transform, step->height, step->width, err);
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

static bool blends(const struct step *step)
{
    return step->method != METHOD_NEAREST &&
           (step->kind == STEP_RESIZE || step->kind == STEP_RESIZE_SHORTER ||
            step->kind == STEP_RANDOM_RESIZED_CROP ||
            (step->kind >= STEP_ROTATE && step->kind <= STEP_RANDOM_ZOOM));
}

static enum status check_move(struct transform *transform, const struct step *step,
                              struct error *err)
{
    uint32_t height = transform->height, width = transform->width;
    if (transform->steps[0].palette == PALETTE_INDICES && blends(step))
        return error_set(err, STATUS_INVALID,
                         "it would blend the indices into others, so give it method=nearest");
    if (check_fill_value(transform, step->value, err) != STATUS_OK)
        return error_status(err);
    if (height && step_check_fit(step, height, width, err) != STATUS_OK)
        return error_status(err);
    if (step->height)
        return set_size(transform, step->height, step->width, err);
    if (height && step->kind == STEP_PAD)
        return set_size(transform, step->top + height + step->bottom,
                        step->left + width + step->right, err);
    if (height && step->kind == STEP_RESIZE_SHORTER)
        return set_size(transform, step_scaled_side(step, height, width),
                        step_scaled_side(step, width, height), err);
    return STATUS_OK;
}

static enum status check_normalize(const struct step *step, uint32_t channels, struct error *err)
{
    if ((step->mean.count != 1 && step->mean.count != channels) ||
        (step->std.count != 1 && step->std.count != channels))
        return error_set(err, STATUS_INVALID,
                         "mean and std must each be one number, or one for each of the %u channels",
                         channels);
    for (size_t i = 0; i < step->std.count; i++)
        if ((float)step->std.items[i] == 0)
            return error_set(err, STATUS_INVALID, "std must not be 0");
    return STATUS_OK;
}

static enum status check_finish(struct transform *transform, const struct step *step,
                                struct error *err)
{
    if (step->kind == STEP_CHANNELS_FIRST) {
        if (transform->channels_first)
            return error_set(err, STATUS_INVALID, "the channels are first already");
        transform->channels_first = true;
        return STATUS_OK;
    }
    transform->output.dtype = DTYPE_FLOAT32;
    transform->has_finish |= step->kind != STEP_TO_FLOAT;
    if (step->kind == STEP_SCALE && (float)step->divisor == 0)
        return error_set(err, STATUS_INVALID, "divisor must not be 0");
    return step->kind == STEP_NORMALIZE ? check_normalize(step, transform->channels, err)
                                        : STATUS_OK;
}

static enum status check_step(struct transform *transform, size_t at, struct error *err)
{
    const struct step *step = &transform->steps[at];
    if (step->kind == STEP_ONE_HOT)
        return error_set(err, STATUS_INVALID, "it must be the only step");
    if (at == 0 && step->kind >= STEP_FIRST_MOVE)
        return error_set(err, STATUS_INVALID, "it needs an image, so begin with %s",
                         transform->input.is_string ? "decode_image" : "reshape");
    if (step->kind >= STEP_FIRST_FINISH)
        return check_finish(transform, step, err);
    if (at > 0 && step->kind < STEP_FIRST_MOVE)
        return error_set(err, STATUS_INVALID, "it must be the first step");
    if (at > transform->first_finish)
        return error_set(err, STATUS_INVALID, "it must come before %s",
                         transform->steps[transform->first_finish].name);
    transform->first_finish++;
    return at == 0 ? check_beginning(transform, step, err) : check_move(transform, step, err);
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
            return error_wrap(err, "%s", transform->steps[at].name);
    if (transform->height == 0)
        return error_set(err, STATUS_INVALID,
                         "a batch needs images of one size: resize or crop them, or if they all "
                         "have one already, give it, as in %s(height=32, width=32)",
                         transform->steps[0].name);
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
    const uint32_t sides[] = {transform->input.elements, transform->steps[0].depth};
    bool is_scalar = transform->input.elements == 1;
    return set_shape(&transform->output, sides + is_scalar, 2 - is_scalar, err);
}

enum status transform_parse(const char *text, struct transform_input input, struct transform **out,
                            struct error *err)
{
    struct transform *transform = ALLOC(struct transform);
    transform->input = input;
    enum status st = take_steps(text, transform, err);
    if (st == STATUS_OK)
        st = transform->step_count == 1 && transform->steps[0].kind == STEP_ONE_HOT
                 ? check_one_hot(transform, err)
                 : check_image(transform, err);
    if (st != STATUS_OK) {
        transform_destroy(transform);
        return st;
    }
    finish_prepare(transform);
    *out = transform;
    return STATUS_OK;
}

void transform_destroy(struct transform *transform)
{
    if (!transform)
        return;
    free(transform->steps);
    free(transform->finish_tables);
    free(transform);
}

const struct transform_output *transform_output(const struct transform *transform)
{
    return &transform->output;
}
