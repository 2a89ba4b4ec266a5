#include "trainer/model/layer_shape.h"

/* In floating point, where a product of users' numbers cannot wrap round. */
static bool shape_fits(struct shape shape)
{
    double size = (double)shape.height * (double)shape.width * (double)shape.channels;
    return size >= 1 && size <= MODEL_LAYER_VALUES_MAX;
}

static enum status refuse_size(struct error *err)
{
    return error_set(err, STATUS_LIMIT, "a layer may take and give from 1 to %d values",
                     MODEL_LAYER_VALUES_MAX);
}

static enum status pad_input(const struct layer *layer, struct shape *padded, struct error *err)
{
    struct padding padding = layer->padding;
    if ((padding.top | padding.bottom | padding.left | padding.right) >= MODEL_LAYER_VALUES_MAX)
        return refuse_size(err);
    *padded = shape_padded(layer->input, padding);
    return STATUS_OK;
}

static enum status settle_window(struct layer *layer, struct error *err)
{
    ASSERT(layer->window_height > 0 && layer->window_width > 0);
    bool pools = layer->kind == LAYER_MAX_POOL || layer->kind == LAYER_AVERAGE_POOL;
    if (layer->stride_height == 0) {
        layer->stride_height = pools ? layer->window_height : 1;
        layer->stride_width = pools ? layer->window_width : 1;
    }
    ASSERT(layer->stride_width > 0);
    struct shape in = layer->input, padded;
    if (pad_input(layer, &padded, err) != STATUS_OK)
        return error_status(err);
    if (layer->window_height > padded.height || layer->window_width > padded.width)
        return error_set(err, STATUS_INVALID, "its %zux%zu window does not fit its %zux%zu input",
                         layer->window_height, layer->window_width, in.height, in.width);
    struct padding padding = layer->padding;
    if (pools && (padding.top >= layer->window_height || padding.bottom >= layer->window_height ||
                  padding.left >= layer->window_width || padding.right >= layer->window_width))
        return error_set(err, STATUS_INVALID, "some of its windows hold nothing but padding");
    if (layer->units > MODEL_LAYER_VALUES_MAX)
        return refuse_size(err);
    layer->output =
        (struct shape){(padded.height - layer->window_height) / layer->stride_height + 1,
                       (padded.width - layer->window_width) / layer->stride_width + 1,
                       pools                            ? in.channels
                       : layer->kind == LAYER_DEPTHWISE ? in.channels * layer->units
                                                        : layer->units};
    return STATUS_OK;
}

static enum status settle_dense(struct layer *layer, struct error *err)
{
    struct shape in = layer->input;
    if (in.height > 1 || in.width > 1)
        return error_set(err, STATUS_INVALID, "its input is %zux%zux%zu; put flatten before it",
                         in.height, in.width, in.channels);
    layer->window_height = layer->window_width = 1;
    return settle_window(layer, err);
}

static enum status settle_join(const struct model *model, struct layer *layer, struct error *err)
{
    struct shape first = layer->input;
    size_t sizes[SHAPE_AXES] = {first.height, first.width, first.channels};
    for (size_t i = 1; i < layer->source_count; i++) {
        struct shape other = model_value_shape(model, layer->sources[i]);
        for (size_t axis = 0; axis < SHAPE_AXES; axis++) {
            if (layer->kind == LAYER_CONCATENATE && axis == layer->axis)
                sizes[axis] += shape_axis(other, axis);
            else if (shape_axis(other, axis) != shape_axis(first, axis))
                return error_set(err, STATUS_INVALID,
                                 "its inputs do not match: %zux%zux%zu and %zux%zux%zu",
                                 first.height, first.width, first.channels, other.height,
                                 other.width, other.channels);
        }
    }
    layer->output = (struct shape){sizes[0], sizes[1], sizes[2]};
    return STATUS_OK;
}

static enum status check_given_output(const struct layer *layer, struct error *err)
{
    if (!shape_fits(layer->output))
        return refuse_size(err);
    size_t in = shape_size(layer->input), out = shape_size(layer->output);
    ASSERT(layer->kind != LAYER_INPUT ||
           (layer->sources[0] == 0 && layer->first_value + out <= in));
    if (layer->kind == LAYER_RESHAPE && in != out)
        return error_set(err, STATUS_INVALID, "it is given %zu values, and its shape has %zu", in,
                         out);
    return STATUS_OK;
}

static enum status settle_output(const struct model *model, struct layer *layer, struct error *err)
{
    struct shape in = layer->input;
    switch (layer->kind) {
    case LAYER_CONV:
    case LAYER_DEPTHWISE:
    case LAYER_MAX_POOL:
    case LAYER_AVERAGE_POOL:
        return settle_window(layer, err);
    case LAYER_DENSE:
        return settle_dense(layer, err);
    case LAYER_PAD:
        return pad_input(layer, &layer->output, err);
    case LAYER_ADD:
    case LAYER_CONCATENATE:
        return settle_join(model, layer, err);
    case LAYER_RESHAPE:
    case LAYER_INPUT:
        return check_given_output(layer, err);
    case LAYER_FLATTEN:
        layer->window_height = layer->window_width = 1;
        layer->output = (struct shape){1, 1, shape_size(in)};
        break;
    case LAYER_PERMUTE:
        ASSERT((1 << layer->axes[0] | 1 << layer->axes[1] | 1 << layer->axes[2]) == 7);
        layer->output =
            (struct shape){shape_axis(in, layer->axes[0]), shape_axis(in, layer->axes[1]),
                           shape_axis(in, layer->axes[2])};
        break;
    case LAYER_DROPOUT:
    case LAYER_BATCH_NORM:
    case LAYER_RESCALE:
    case LAYER_ACTIVATION:
        layer->output = in;
        break;
    }
    return STATUS_OK;
}

enum status layer_settle_shape(const struct model *model, struct layer *layer, struct error *err)
{
    if (layer->source_count == 0)
        layer->sources[layer->source_count++] =
            layer->kind == LAYER_INPUT ? 0 : (uint16_t)model->layer_count;
    ASSERT(layer->source_count == 1 || layer->kind == LAYER_ADD ||
           layer->kind == LAYER_CONCATENATE);
    for (size_t i = 0; i < layer->source_count; i++)
        ASSERT(layer->sources[i] <= model->layer_count);

    layer->input = model_value_shape(model, layer->sources[0]);
    if (layer->rank == 0)
        layer->rank = layer->kind == LAYER_FLATTEN || layer->kind == LAYER_DENSE
                          ? 1
                          : model_value_rank(model, layer->sources[0]);
    if (!shape_fits(layer->input))
        return refuse_size(err);
    if (settle_output(model, layer, err) != STATUS_OK)
        return error_status(err);
    return shape_fits(layer->output) ? STATUS_OK : refuse_size(err);
}

static size_t same_total(size_t size, size_t window, size_t stride)
{
    size_t covered = (size - 1) / stride * stride + window;
    return covered > size ? covered - size : 0;
}

struct padding layer_same_padding(const struct layer *layer, struct shape input)
{
    size_t rows = same_total(input.height, layer->window_height, layer->stride_height);
    size_t columns = same_total(input.width, layer->window_width, layer->stride_width);
    return (struct padding){rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
}
