/* Finishes a translated model: its last activation, and its loss. */
#include "trainer/keras/keras.h"
#include "trainer/keras/translation.h"

bool keras_parse_loss(const char *name, enum loss *loss)
{
    static const struct {
        const char *name;
        enum loss loss;
    } names[] = {
        {"categoricalcrossentropy", LOSS_CROSS_ENTROPY},
        {"sparsecategoricalcrossentropy", LOSS_CROSS_ENTROPY},
        {"binarycrossentropy", LOSS_BINARY_CROSS_ENTROPY},
        {"bce", LOSS_BINARY_CROSS_ENTROPY},
        {"meansquarederror", LOSS_SQUARED_ERROR},
        {"mse", LOSS_SQUARED_ERROR},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (name_matches(name, names[i].name)) {
            *loss = names[i].loss;
            return true;
        }
    }
    return false;
}

static bool only_moves(const struct layer *layer)
{
    return layer->kind == LAYER_FLATTEN || layer->kind == LAYER_RESHAPE ||
           layer->kind == LAYER_PERMUTE;
}

static bool gives_probabilities(const struct layer *layer)
{
    return layer->activation == ACTIVATION_SIGMOID || layer->activation == ACTIVATION_SOFTMAX;
}

static bool is_vector(const struct layer *layer)
{
    return shape_size(layer->output) == layer->output.channels;
}

/* The loss needs the logits, so a sigmoid or softmax that is then only rearranged goes last. */
static enum status delay_activation(struct model *model, struct error *err)
{
    size_t count = model->layer_count, at = count - 1;
    while (at > 0 && only_moves(&model->layers[at]) && model->layers[at].sources[0] == at)
        at--;
    struct layer activation = model->layers[at];
    if (at == count - 1 || !gives_probabilities(&activation) ||
        (activation.activation == ACTIVATION_SOFTMAX &&
         !(is_vector(&activation) && is_vector(&model->layers[count - 1]))))
        return STATUS_OK;

    model->layer_count = at;
    for (size_t i = at + 1; i < count; i++) {
        struct layer move = model->layers[i];
        move.sources[0] = i == at + 1 ? activation.sources[0] : (uint16_t)model->layer_count;
        if (model_add(model, move, err) != STATUS_OK)
            return error_status(err);
    }
    activation.source_count = activation.rank = 0;
    return model_add(model, activation, err);
}

static void fold_activation(struct model *model)
{
    size_t last = model->layer_count - 1;
    const struct layer *layer = &model->layers[last];
    if (last > 0 && gives_probabilities(layer) && layer->sources[0] == last &&
        translation_may_fold(&model->layers[last - 1])) {
        model->layers[last - 1].activation = layer->activation;
        model->layer_count--;
    }
}

/* Whether the output has no activation of its own, but is made of probabilities all the same. */
static bool hides_probabilities(const struct model *model)
{
    bool holds[MODEL_LAYERS_MAX + 1] = {false};
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        holds[i + 1] = gives_probabilities(layer) || layer->activation == ACTIVATION_HARD_SIGMOID;
        for (size_t source = 0; !layer->kernel.count && source < layer->source_count; source++)
            holds[i + 1] |= holds[layer->sources[source]];
    }
    return holds[model->layer_count] &&
           model->layers[model->layer_count - 1].activation == ACTIVATION_LINEAR;
}

static json_t *find_compiled_loss(const json_t *root)
{
    json_t *loss = object_unwrap(json_object_get(json_object_get(root, "compile_config"), "loss"));
    if (json_array_size(loss) == 1)
        return object_unwrap(json_array_get(loss, 0));
    if (json_object_size(loss) == 1) /* by the output's name */
        return object_unwrap(json_object_iter_value(json_object_iter(loss)));
    return loss;
}

static enum status read_compiled_loss(const json_t *root, json_t *compiled, enum activation last,
                                      enum loss *loss, struct error *err)
{
    struct refusals refusals = {0};
    struct options options = options_open(object_config(compiled), NULL, &refusals);
    const json_t *name = json_is_string(compiled) ? compiled
                         : json_is_string(object_config(compiled))
                             ? object_config(compiled)
                             : json_object_get(compiled, "class_name");
    const json_t *weights =
        object_unwrap(json_object_get(json_object_get(root, "compile_config"), "loss_weights"));
    if (!json_is_string(name) || !keras_parse_loss(json_string_value(name), loss))
        options_refuse(&options, "the loss", compiled);
    if (weights)
        options_refuse(&options, "loss_weights", weights);
    options.owner = "the loss";
    OPTIONS_IGNORE(&options, "name", "fn", "dtype");
    OPTIONS_CHOICE(&options, "reduction", "sum_over_batch_size", "auto", "mean");
    options_require(&options, "label_smoothing", 0);
    options_require(&options, "axis", -1);
    bool from_logits = options_flag(&options, "from_logits", false);
    options_close(&options);
    if (!refusals.count && *loss != LOSS_SQUARED_ERROR && last == ACTIVATION_LINEAR && !from_logits)
        refusals_add(&refusals, NULL, "cross-entropy needs a last activation, or from_logits");
    if (refusals_report(&refusals, err) == STATUS_OK)
        return STATUS_OK;
    error_append(err, "; choose a loss with --loss");
    return error_wrap(err, "as it was compiled");
}

static enum status finish(const json_t *root, enum loss loss, struct model *model,
                          struct error *err)
{
    if (model->layer_count == 0)
        return model_finish(model, LOSS_SQUARED_ERROR, err);
    if (delay_activation(model, err) != STATUS_OK)
        return error_status(err);
    fold_activation(model);

    enum activation last = model->layers[model->layer_count - 1].activation;
    json_t *compiled = find_compiled_loss(root);
    if (loss == KERAS_OWN_LOSS && compiled &&
        read_compiled_loss(root, compiled, last, &loss, err) != STATUS_OK)
        return error_status(err);
    if (loss == KERAS_OWN_LOSS)
        loss = last == ACTIVATION_SOFTMAX   ? LOSS_CROSS_ENTROPY
               : last == ACTIVATION_SIGMOID ? LOSS_BINARY_CROSS_ENTROPY
                                            : LOSS_SQUARED_ERROR;
    if (loss != LOSS_SQUARED_ERROR && hides_probabilities(model))
        return error_set(err, STATUS_UNSUPPORTED,
                         "cross-entropy needs the sigmoid or softmax to be the last layer");
    return model_finish(model, loss, err);
}

enum status keras_build_model(const char *architecture, enum loss loss, struct model *model,
                              struct error *err)
{
    struct translation translation;
    enum status st = translation_make(architecture, &translation, model, err);
    if (st == STATUS_OK)
        st = finish(translation.graph.root, loss, model, err);
    translation_free(&translation);
    return st;
}
