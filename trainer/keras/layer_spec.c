#include "trainer/keras/layer_spec.h"

#include <float.h>
#include <string.h>

#include "common/base/alloc.h"

typedef void take_fn(struct options *options, struct layer_spec *spec);

struct layer_class {
    const char *name;
    enum layer_kind kind;
    take_fn *take;
    const char *weights_name;
};

static const struct layer_class *find_class(const json_t *layer);

static int take_axis(struct options *options)
{
    json_t *value = options_take(options, "axis");
    const json_t *axis = json_array_size(value) == 1 ? json_array_get(value, 0) : value;
    json_int_t number = json_integer_value(axis);
    if (number != 0 && number >= -SHAPE_AXES && number <= SHAPE_AXES)
        return (int)number;
    if (value)
        options_refuse(options, "axis", value);
    return -1;
}

static bool is_float32(const json_t *dtype)
{
    return text_is(json_is_object(dtype) ? json_object_get(object_config(dtype), "name") : dtype,
                   "float32");
}

/* The graph has read the input's shape, which Keras 1 and 2 put on the first layer. */
static void take_common(struct options *options, struct layer_spec *spec)
{
    OPTIONS_IGNORE(options, "name", "batch_input_shape", "input_dim", "autocast");
    options_rename(options, "input_dtype", "dtype");
    const json_t *dtype = options_take(options, "dtype");
    if (dtype && !is_float32(dtype)) {
        const json_t *policy = json_object_get(object_config(dtype), "name");
        options_refuse(options, "dtype", policy ? policy : dtype);
    }
    spec->trainable = options_flag(options, "trainable", true);
}

static bool name_activation(const json_t *name, struct layer_spec *spec)
{
    static const struct {
        const char *name;
        enum activation activation;
        float alpha;
    } names[] = {
        {"linear", ACTIVATION_LINEAR, 0},
        {"relu", ACTIVATION_RELU, 0},
        {"softmax", ACTIVATION_SOFTMAX, 0},
        {"sigmoid", ACTIVATION_SIGMOID, 0},
        {"tanh", ACTIVATION_TANH, 0},
        {"relu6", ACTIVATION_RELU6, 0},
        {"leaky_relu", ACTIVATION_LEAKY_RELU, 0.2F},
        {"elu", ACTIVATION_ELU, 1},
        {"selu", ACTIVATION_SELU, 0},
        {"gelu", ACTIVATION_GELU, 0},
        {"silu", ACTIVATION_SILU, 0},
        {"swish", ACTIVATION_SILU, 0},
        {"softplus", ACTIVATION_SOFTPLUS, 0},
        {"softsign", ACTIVATION_SOFTSIGN, 0},
        {"hard_sigmoid", ACTIVATION_HARD_SIGMOID, 0},
        {"hard_silu", ACTIVATION_HARD_SILU, 0},
        {"hard_swish", ACTIVATION_HARD_SILU, 0},
        {"exponential", ACTIVATION_EXPONENTIAL, 0},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_is(name, names[i].name)) {
            spec->activation = names[i].activation;
            spec->alpha = names[i].alpha;
            return true;
        }
    }
    return false;
}

/* By name, or as a layer such as LeakyReLU(0.1). */
static void take_activation(struct options *options, struct layer_spec *spec)
{
    json_t *value = options_take(options, "activation");
    if (!value || name_activation(value, spec))
        return;
    const struct layer_class *class = find_class(value);
    if (!class || class->kind != LAYER_ACTIVATION) {
        options_refuse(options, "activation", value);
        return;
    }
    struct options inner = options_open_inner(options, "activation", value);
    take_common(&inner, &(struct layer_spec){0});
    class->take(&inner, spec);
    options_close(&inner);
}

static void take_relu(struct options *options, struct layer_spec *spec)
{
    spec->alpha = options_number(options, "negative_slope", 0, 0, FLT_MAX);
    spec->activation = spec->alpha > 0 ? ACTIVATION_LEAKY_RELU : ACTIVATION_RELU;
    options_require(options, "threshold", 0);
    const json_t *most = options_take(options, "max_value");
    if (json_number_value(most) == 6 && spec->alpha == 0)
        spec->activation = ACTIVATION_RELU6;
    else if (most)
        options_refuse(options, "max_value", most);
}

static void take_leaky_relu(struct options *options, struct layer_spec *spec)
{
    options_rename(options, "alpha", "negative_slope");
    spec->activation = ACTIVATION_LEAKY_RELU;
    spec->alpha = options_number(options, "negative_slope", 0.3F, 0, FLT_MAX);
}

static void take_elu(struct options *options, struct layer_spec *spec)
{
    spec->activation = ACTIVATION_ELU;
    spec->alpha = options_number(options, "alpha", 1, 0, FLT_MAX);
}

static void take_softmax(struct options *options, struct layer_spec *spec)
{
    spec->activation = ACTIVATION_SOFTMAX;
    spec->softmax_axis = take_axis(options);
}

static void take_format(struct options *options, struct layer_spec *spec)
{
    spec->channels_first =
        json_object_get(options->unread, "dim_ordering")
            ? OPTIONS_CHOICE(options, "dim_ordering", "tf", "th")
            : OPTIONS_CHOICE(options, "data_format", "channels_last", "channels_first");
}

static void take_window(struct options *options, struct layer_spec *spec, const size_t window[2],
                        const size_t usual_stride[2])
{
    size_t stride[] = {usual_stride[0], usual_stride[1]};
    options_rename(options, "subsample", "strides");
    if (object_unwrap(json_object_get(options->unread, "strides")))
        options_pair(options, "strides", 1, stride);
    spec->layer.window_height = window[0];
    spec->layer.window_width = window[1];
    spec->layer.stride_height = stride[0];
    spec->layer.stride_width = stride[1];
    take_format(options, spec);

    /* In Keras 1, other windows' "same" depended on whether Theano or TensorFlow ran them. */
    bool is_centred = window[0] % 2 && window[1] % 2 && stride[0] == 1 && stride[1] == 1;
    if (is_centred || text_is(json_object_get(options->unread, "border_mode"), "valid"))
        options_rename(options, "border_mode", "padding");
    spec->same_padding = OPTIONS_CHOICE(options, "padding", "valid", "same");
}

static void take_weights(struct options *options, struct layer_spec *spec, const char *initializer)
{
    options_rename(options, "init", initializer);
    options_rename(options, "bias", "use_bias");
    spec->initializers[WEIGHT_KERNEL] = initializer_take(options, initializer);
    spec->initializers[WEIGHT_BIAS] = initializer_take(options, "bias_initializer");
    spec->layer.no_bias = !options_flag(options, "use_bias", true);
    take_activation(options, spec);
}

static void take_dense(struct options *options, struct layer_spec *spec)
{
    options_rename(options, "output_dim", "units");
    spec->layer.units = options_count(options, "units", 0);
    take_weights(options, spec, "kernel_initializer");
}

static void take_filter(struct options *options, struct layer_spec *spec)
{
    size_t window[2];
    if (json_object_get(options->unread, "nb_row")) {
        window[0] = options_count(options, "nb_row", 0);
        window[1] = options_count(options, "nb_col", 0);
    } else {
        options_pair(options, "kernel_size", 0, window);
    }
    take_window(options, spec, window, (size_t[]){1, 1});
    options_require(options, "dilation_rate", 1);
    options_require(options, "groups", 1);
}

static void take_conv(struct options *options, struct layer_spec *spec)
{
    options_rename(options, "nb_filter", "filters");
    spec->layer.units = options_count(options, "filters", 0);
    take_filter(options, spec);
    take_weights(options, spec, "kernel_initializer");
}

static void take_depthwise(struct options *options, struct layer_spec *spec)
{
    OPTIONS_IGNORE(options, "kernel_initializer"); /* Keras 2 writes one, and does not use it */
    spec->layer.units = options_count(options, "depth_multiplier", 1);
    take_filter(options, spec);
    take_weights(options, spec, "depthwise_initializer");
}

static void take_pool(struct options *options, struct layer_spec *spec)
{
    size_t window[2];
    options_pair(options, "pool_size", 2, window);
    take_window(options, spec, window, window);
}

static void take_global_pool(struct options *options, struct layer_spec *spec)
{
    spec->is_global = true;
    spec->keeps_axes = options_flag(options, "keepdims", false);
    take_format(options, spec);
}

static void take_padding(struct options *options, struct layer_spec *spec)
{
    json_t *value = options_take(options, "padding");
    size_t rows[] = {1, 1}, columns[] = {1, 1};
    bool two = json_array_size(value) == 2;
    if (value && !(value_as_pair(two ? json_array_get(value, 0) : value, 0, rows) &&
                   value_as_pair(two ? json_array_get(value, 1) : value, 0, columns)))
        options_refuse(options, "padding", value);
    spec->layer.padding = (struct padding){rows[0], rows[1], columns[0], columns[1]};
    take_format(options, spec);
}

static bool read_sizes(const json_t *list, size_t first, bool may_infer, struct layer_spec *spec)
{
    size_t length = json_array_size(list);
    if (length <= first || length - first > SHAPE_AXES)
        return false;
    spec->rank = length - first;
    for (size_t i = 0; i < spec->rank; i++) {
        json_t *size = json_array_get(list, first + i);
        if (may_infer && json_integer_value(size) == -1)
            may_infer = false;
        else if (!value_as_size(size, 1, &spec->sizes[i]))
            return false;
    }
    return true;
}

static void take_reshape(struct options *options, struct layer_spec *spec)
{
    const json_t *shape = options_take(options, "target_shape");
    if (!read_sizes(shape, 0, true, spec))
        options_refuse(options, "target_shape", shape);
}

static void take_dropout(struct options *options, struct layer_spec *spec)
{
    OPTIONS_IGNORE(options, "seed");
    options_rename(options, "p", "rate");
    if (!object_unwrap(json_object_get(options->unread, "rate")))
        options_refuse(options, "rate", NULL);
    spec->layer.rate = options_number(options, "rate", 0, 0, nextafterf(1, 0));
}

static void take_norm(struct options *options, struct layer_spec *spec)
{
    static const char *const initializers[WEIGHT_ROLES] = {"gamma_initializer", "beta_initializer",
                                                           "moving_mean_initializer",
                                                           "moving_variance_initializer"};
    for (enum weight_role role = 0; role < WEIGHT_ROLES; role++)
        spec->initializers[role] = initializer_take(options, initializers[role]);
    spec->axis = take_axis(options);
    spec->layer.momentum = options_number(options, "momentum", 0.99F, 0, 1);
    spec->layer.epsilon = options_number(options, "epsilon", 1e-3F, 0, FLT_MAX);
    spec->layer.no_bias = !options_flag(options, "center", true);
    spec->layer.no_scale = !options_flag(options, "scale", true);
    options_require(options, "synchronized", 0);
    options_require(options, "renorm", 0);
    OPTIONS_IGNORE(options, "renorm_momentum", "renorm_clipping", "fused");
}

static void take_concatenate(struct options *options, struct layer_spec *spec)
{
    spec->axis = take_axis(options);
}

static void take_rescaling(struct options *options, struct layer_spec *spec)
{
    spec->layer.scale = options_number(options, "scale", 1, -FLT_MAX, FLT_MAX);
    spec->layer.offset = options_number(options, "offset", 0, -FLT_MAX, FLT_MAX);
}

static const struct layer_class classes[] = {
    {"Dense", LAYER_DENSE, take_dense, "dense"},
    {"Conv2D", LAYER_CONV, take_conv, "conv2d"},
    {"Convolution2D", LAYER_CONV, take_conv, "conv2d"},
    {"DepthwiseConv2D", LAYER_DEPTHWISE, take_depthwise, "depthwise_conv2d"},
    {"BatchNormalization", LAYER_BATCH_NORM, take_norm, "batch_normalization"},
    {"BatchNormalizationV1", LAYER_BATCH_NORM, take_norm, "batch_normalization"},
    {"MaxPooling2D", LAYER_MAX_POOL, take_pool, NULL},
    {"AveragePooling2D", LAYER_AVERAGE_POOL, take_pool, NULL},
    {"GlobalMaxPooling2D", LAYER_MAX_POOL, take_global_pool, NULL},
    {"GlobalAveragePooling2D", LAYER_AVERAGE_POOL, take_global_pool, NULL},
    {"ZeroPadding2D", LAYER_PAD, take_padding, NULL},
    {"Flatten", LAYER_FLATTEN, take_format, NULL},
    {"Reshape", LAYER_RESHAPE, take_reshape, NULL},
    {"Dropout", LAYER_DROPOUT, take_dropout, NULL},
    {"Add", LAYER_ADD, NULL, NULL},
    {"Concatenate", LAYER_CONCATENATE, take_concatenate, NULL},
    {"Rescaling", LAYER_RESCALE, take_rescaling, NULL},
    {"Activation", LAYER_ACTIVATION, take_activation, NULL},
    {"ReLU", LAYER_ACTIVATION, take_relu, NULL},
    {"LeakyReLU", LAYER_ACTIVATION, take_leaky_relu, NULL},
    {"ELU", LAYER_ACTIVATION, take_elu, NULL},
    {"Softmax", LAYER_ACTIVATION, take_softmax, NULL},
};

static const struct layer_class *find_class(const json_t *layer)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (strcmp(object_class(layer), classes[i].name) == 0)
            return object_is_built_in(layer) ? &classes[i] : NULL;
    return NULL;
}

static void read_input(const struct call *call, struct layer_spec *spec, struct refusals *refusals)
{
    spec->layer.kind = LAYER_INPUT;
    if (read_sizes(call->shape, 1, false, spec))
        return;
    char *shown = json_dumps(call->shape, JSON_ENCODE_ANY);
    if (shown)
        refusals_add(refusals, call->name,
                     "the shape %.60s is not supported: it needs 1 to %d fixed sizes after the "
                     "batch's",
                     shown, SHAPE_AXES);
    else
        refusals_add(refusals, NULL, "the input's shape is missing: start with keras.Input(shape)");
    free(shown);
}

static void read_layer(const struct call *call, struct layer_spec *spec, struct refusals *refusals)
{
    const struct layer_class *class = find_class(call->layer);
    if (!class) {
        refusals_add(refusals, call->name, "the %sclass %.60s is not supported",
                     object_is_built_in(call->layer) ? "" : "custom ", object_class(call->layer));
        return;
    }
    *spec = (struct layer_spec){
        .layer.kind = class->kind, .weights_name = class->weights_name, .softmax_axis = -1};
    struct options options = options_open(object_config(call->layer), call->name, refusals);
    take_common(&options, spec);
    if (class->take)
        class->take(&options, spec);
    options_close(&options);

    spec->layer.frozen = spec->weights_name && (!spec->trainable || call->in_frozen_model);
    if (call->never_training)
        spec->layer.rate = 0;
    if (call->never_training && class->kind == LAYER_BATCH_NORM && !spec->layer.frozen)
        refusals_add(refusals, call->name, "training=False is supported only with trainable=False");
}

static bool is_same_layer(const struct call *a, const struct call *b)
{
    const json_t *id = json_object_get(a->layer, "shared_object_id");
    if (a->layer == b->layer || json_equal(id, json_object_get(b->layer, "shared_object_id")))
        return true;
    /* A sequential model lists a layer each time that it uses it. */
    return a->address.lists[a->address.depth - 1] == b->address.lists[b->address.depth - 1] &&
           json_equal(json_object_get(object_config(a->layer), "name"),
                      json_object_get(object_config(b->layer), "name"));
}

struct layer_spec *layer_specs_read(const struct keras_graph *graph, struct refusals *refusals)
{
    struct layer_spec *specs = ALLOC_ARRAY(struct layer_spec, graph->count);
    for (size_t i = 0; i < graph->count; i++) {
        const struct call *call = &graph->calls[i];
        if (call->layer)
            read_layer(call, &specs[i], refusals);
        else
            read_input(call, &specs[i], refusals);
        for (size_t other = 0; specs[i].weights_name && other < i; other++) {
            if (specs[other].weights_name && is_same_layer(call, &graph->calls[other])) {
                refusals_add(refusals, call->name, "sharing weights is not supported");
                break;
            }
        }
    }
    return specs;
}
