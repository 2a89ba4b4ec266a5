#include "trainer/model/layer_list.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool take_word(const char **text, const char *word)
{
    if (strncmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    return true;
}

/* A number too large to hold becomes the largest, which the model's limits then refuse. */
static bool take_size(const char **text, size_t *size)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *size = strtoul(*text, &end, 10);
    *text = end;
    return *size > 0;
}

static bool take_window(const char **text, struct layer *layer)
{
    if (!take_size(text, &layer->window_height))
        return false;
    layer->window_width = layer->window_height;
    return !take_word(text, "x") || take_size(text, &layer->window_width);
}

static bool take_activation(const char **text, struct layer *layer)
{
    bool linear = !take_word(text, ":relu") && take_word(text, ":linear");
    layer->activation = linear ? ACTIVATION_LINEAR : ACTIVATION_RELU;
    return true;
}

static bool take_layer(const char **text, struct layer *layer)
{
    if (take_word(text, "conv:")) {
        layer->kind = LAYER_CONV;
        return take_size(text, &layer->units) && take_word(text, ":") && take_window(text, layer) &&
               take_activation(text, layer);
    }
    if (take_word(text, "dense:")) {
        layer->kind = LAYER_DENSE;
        return take_size(text, &layer->units) && take_activation(text, layer);
    }
    if (take_word(text, "pool:")) {
        layer->kind = LAYER_MAX_POOL;
        return take_window(text, layer);
    }
    layer->kind = LAYER_FLATTEN;
    return take_word(text, "flatten");
}

static enum status add_item(struct model *model, const char *text, size_t length, struct error *err)
{
    struct layer layer = {0};
    const char *end = text;
    if (!take_layer(&end, &layer) || end + strspn(end, " ") != text + length)
        return error_set(err, STATUS_INVALID, "expected " LAYER_LIST_FORMS);
    return model_add(model, layer, err);
}

enum status layer_list_parse(const char *text, struct shape input, size_t classes,
                             struct model *model, struct error *err)
{
    *model = (struct model){.input = input};
    do {
        text += strspn(text, " ");
        size_t length = strcspn(text, ",");
        if (add_item(model, text, length, err) != STATUS_OK)
            return error_wrap(err, "layer %zu, '%.*s'", model->layer_count + 1, (int)length, text);
        text += length;
    } while (take_word(&text, ","));

    struct layer last = {.kind = LAYER_DENSE, .activation = ACTIVATION_SOFTMAX, .units = classes};
    if (model_add(model, last, err) != STATUS_OK)
        return error_wrap(err, "the softmax layer after the list");
    return model_finish(model, LOSS_CROSS_ENTROPY, err);
}

static void print_layer(FILE *out, const struct layer *layer)
{
    static const char *const words[] = {[LAYER_CONV] = "conv",
                                        [LAYER_MAX_POOL] = "pool",
                                        [LAYER_FLATTEN] = "flatten",
                                        [LAYER_DENSE] = "dense"};
    bool has_window = layer->kind == LAYER_CONV || layer->kind == LAYER_MAX_POOL;
    fputs(words[layer->kind], out);
    if (layer->kernel.count)
        fprintf(out, ":%zu", layer->units);
    if (has_window)
        fprintf(out, ":%zu", layer->window_height);
    if (has_window && layer->window_width != layer->window_height)
        fprintf(out, "x%zu", layer->window_width);
    if (layer->kernel.count && layer->activation == ACTIVATION_LINEAR)
        fputs(":linear", out);
}

char *layer_list_format(const struct model *model)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    ASSERT(out);
    for (size_t i = 0; i + 1 < model->layer_count; i++) {
        fputs(i ? "," : "", out);
        print_layer(out, &model->layers[i]);
    }
    int failure = fclose(out);
    ASSERT(failure == 0);
    return text;
}
