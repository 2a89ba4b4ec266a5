/* Finds each layer's tensors in a file as Keras does: by the layers' order, never by their names.
 */
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "trainer/keras/keras.h"
#include "trainer/keras/saved.h"
#include "trainer/keras/translation.h"
#include "trainer/model/weight_shape.h"

/* A layer that has weights. */
struct holder {
    const struct call *call;
    const struct layer_spec *spec;
    const struct layer *layer;
};

struct loader {
    struct h5_file *file;
    struct holder *holders; /* in the order in which the architecture lists them */
    size_t count;
    float *parameters;
    struct error *err;
};

/* A Dense over an image runs as a convolution, but is stored as a Dense. */
static struct weight_shape stored_shape(const struct holder *holder, enum weight_role role)
{
    struct layer layer = *holder->layer;
    if (holder->spec->layer.kind == LAYER_DENSE)
        layer.kind = LAYER_DENSE;
    return weight_shape(&layer, role);
}

static enum status load_tensor(struct loader *loader, const struct holder *holder,
                               enum weight_role role, const char *path)
{
    struct range range = layer_weights(holder->layer, role);
    float *values = loader->parameters + range.first;
    enum status st =
        h5_file_floats(loader->file, path, stored_shape(holder, role), values, loader->err);
    for (size_t i = 0; st == STATUS_OK && i < range.count; i++)
        if (!isfinite(values[i]))
            st = error_set(loader->err, STATUS_BAD_DATA, "%s holds %f", path, values[i]);
    return st == STATUS_OK ? st
                           : error_wrap(loader->err, "the %s of layer '%s'",
                                        weight_name(holder->layer, role), holder->call->name);
}

/* Keras 3 names a group by its layer's class, and counts the earlier ones of that class. */
static char *group_of(const struct holder *holder, const char *list_name)
{
    const struct address *address = &holder->call->address;
    char *path = alloc_string("");
    for (size_t depth = 0; depth < address->depth; depth++) {
        const json_t *list = address->lists[depth];
        const char *class = object_class(json_array_get(list, address->indexes[depth]));
        const char *name = depth + 1 == address->depth        ? holder->spec->weights_name
                           : strcmp(class, "Sequential") == 0 ? "sequential"
                                                              : "functional";
        size_t earlier = 0;
        for (size_t i = 0; i < address->indexes[depth]; i++)
            earlier += strcmp(object_class(json_array_get(list, i)), class) == 0;
        char *outer = path;
        path = earlier ? alloc_format("%s%s/%s_%zu/", outer, list_name, name, earlier)
                       : alloc_format("%s%s/%s/", outer, list_name, name);
        free(outer);
    }
    return path;
}

static enum status load_group(struct loader *loader, const struct holder *holder, const char *group)
{
    enum status st = STATUS_OK;
    size_t number = 0;
    for (enum weight_role role = 0; st == STATUS_OK && role < WEIGHT_ROLES; role++) {
        if (layer_weights(holder->layer, role).count == 0)
            continue;
        char *path = alloc_format("%svars/%zu", group, number++);
        st = load_tensor(loader, holder, role, path);
        free(path);
    }
    char *extra = alloc_format("%svars/%zu", group, number);
    if (st == STATUS_OK && h5_file_has(loader->file, extra))
        st = error_set(loader->err, STATUS_BAD_DATA, "layer '%s' has no use for %s",
                       holder->call->name, extra);
    free(extra);
    return st;
}

static enum status load_keras_3(struct loader *loader, const char *list_name)
{
    enum status st = STATUS_OK;
    for (size_t i = 0; st == STATUS_OK && i < loader->count; i++) {
        char *group = group_of(&loader->holders[i], list_name);
        st = load_group(loader, &loader->holders[i], group);
        free(group);
    }
    return st;
}

/* Keras 2 splits a long list over NAME0, NAME1 and so on. */
static bool read_names(const struct h5_file *file, const char *group, const char *attribute,
                       struct string_list *names)
{
    if (h5_file_strings(file, group, attribute, names))
        return true;
    for (size_t part = 0;; part++) {
        char name[64];
        snprintf(name, sizeof name, "%s%zu", attribute, part);
        if (!h5_file_strings(file, group, name, names))
            return part > 0;
    }
}

/* The tensors of one of the outermost model's layers, which may be a model. */
struct listing {
    char *group;
    struct string_list names;
    size_t used;
};

static enum status load_listed(struct loader *loader, const struct holder *holder,
                               enum weight_role role, struct listing *listing)
{
    const char *name = listing->used < listing->names.count ? listing->names.items[listing->used++]
                                                            : "nothing more";
    const char *slash = strrchr(name, '/');
    /* Shapes alone would not tell one of batch normalisation's tensors from another. */
    if (!strstr(slash ? slash : name, weight_name(holder->layer, role)))
        return error_set(loader->err, STATUS_BAD_DATA,
                         "layer '%s' needs its %s next, and group %s has %s", holder->call->name,
                         weight_name(holder->layer, role), listing->group, name);
    char *path = alloc_format("%s/%s", listing->group, name);
    enum status st = load_tensor(loader, holder, role, path);
    free(path);
    return st;
}

/* Keras 2 lists all that is trained, and then the rest. Moves *next past the layers filled. */
static enum status load_listing(struct loader *loader, struct listing *listing, size_t *next)
{
    if (*next == loader->count)
        return error_set(loader->err, STATUS_BAD_DATA, "the model has no layer left for group %s",
                         listing->group);
    const struct holder *first = &loader->holders[*next];
    while (*next < loader->count &&
           loader->holders[*next].call->address.indexes[0] == first->call->address.indexes[0])
        ++*next;
    for (int trained = 1; trained >= 0; trained--)
        for (const struct holder *holder = first; holder < loader->holders + *next; holder++)
            for (enum weight_role role = 0; role < WEIGHT_ROLES; role++)
                if (layer_weights(holder->layer, role).count > 0 &&
                    (holder->spec->trainable && role < WEIGHT_MEAN) == trained &&
                    load_listed(loader, holder, role, listing) != STATUS_OK)
                    return error_status(loader->err);
    if (listing->used < listing->names.count)
        return error_set(loader->err, STATUS_BAD_DATA, "layer '%s' has no use for %s",
                         first->call->name, listing->names.items[listing->used]);
    return STATUS_OK;
}

static enum status check_backend(struct loader *loader, const char *root)
{
    struct string_list backend = {0};
    bool flips = h5_file_strings(loader->file, root, "backend", &backend) && backend.count == 1 &&
                 strcmp(backend.items[0], "theano") == 0;
    string_list_free(&backend);
    for (size_t i = 0; flips && i < loader->count; i++)
        if (stored_shape(&loader->holders[i], WEIGHT_KERNEL).rank == WEIGHT_RANK_MAX)
            return error_set(loader->err, STATUS_UNSUPPORTED,
                             "Theano's convolution kernels are flipped, and are not supported");
    return STATUS_OK;
}

static enum status load_keras_2(struct loader *loader, const char *root)
{
    struct string_list groups = {0};
    enum status st = read_names(loader->file, root, "layer_names", &groups)
                         ? check_backend(loader, root)
                         : error_set(loader->err, STATUS_BAD_DATA, "it holds no Keras weights");
    size_t next = 0;
    for (size_t i = 0; st == STATUS_OK && i < groups.count; i++) {
        struct listing listing = {.group = alloc_format("%s%s", root, groups.items[i])};
        if (read_names(loader->file, listing.group, "weight_names", &listing.names) &&
            listing.names.count > 0)
            st = load_listing(loader, &listing, &next);
        string_list_free(&listing.names);
        free(listing.group);
    }
    string_list_free(&groups);
    if (st == STATUS_OK && next < loader->count)
        st = error_set(loader->err, STATUS_BAD_DATA, "it has nothing for layer '%s'",
                       loader->holders[next].call->name);
    return st;
}

static enum status load_all(struct loader *loader)
{
    /* The second is what Keras 2.12 and 2.13 called the list in a .keras file. */
    static const char *const lists[] = {"layers", "_layer_checkpoint_dependencies"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (h5_file_has(loader->file, lists[i]))
            return load_keras_3(loader, lists[i]);
    return load_keras_2(loader,
                        h5_file_has(loader->file, "model_weights") ? "/model_weights/" : "/");
}

static int compare_holders(const void *a, const void *b)
{
    const size_t *first = ((const struct holder *)a)->call->address.indexes;
    const size_t *second = ((const struct holder *)b)->call->address.indexes;
    for (size_t depth = 0; depth < KERAS_NESTING_MAX; depth++)
        if (first[depth] != second[depth])
            return first[depth] < second[depth] ? -1 : 1;
    return 0;
}

static void list_holders(const struct translation *translation, const struct model *model,
                         struct loader *loader)
{
    loader->holders = ALLOC_ARRAY(struct holder, translation->graph.count);
    for (size_t i = 0; i < translation->graph.count; i++) {
        if (!translation->specs[i].weights_name)
            continue;
        ASSERT(translation->layers[i] < model->layer_count);
        loader->holders[loader->count++] =
            (struct holder){&translation->graph.calls[i], &translation->specs[i],
                            &model->layers[translation->layers[i]]};
    }
    qsort(loader->holders, loader->count, sizeof(struct holder), compare_holders);
}

enum status keras_load_weights(const char *path, const char *architecture,
                               const struct model *model, float *parameters, struct error *err)
{
    struct loader loader = {.parameters = parameters, .err = err};
    struct translation translation;
    struct model *again = ALLOC(struct model);
    enum status st = translation_make(architecture, &translation, again, err);
    free(again);
    if (st == STATUS_OK)
        st = saved_open_weights(path, &loader.file, err);
    if (st == STATUS_OK) {
        memset(parameters, 0, model->buffer_floats * sizeof(float));
        list_holders(&translation, model, &loader);
        if (load_all(&loader) != STATUS_OK)
            st = error_wrap(err, "weights %s", path);
    }
    h5_file_close(loader.file);
    free(loader.holders);
    translation_free(&translation);
    return st;
}

static void visit_group(const struct holder *holder, const float *parameters,
                        keras_tensor_fn *visit, void *context)
{
    char *group = group_of(holder, "layers");
    size_t number = 0;
    for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
        struct range range = layer_weights(holder->layer, role);
        if (range.count == 0)
            continue;
        char *path = alloc_format("%svars/%zu", group, number++);
        visit(context, path, stored_shape(holder, role), parameters + range.first);
        free(path);
    }
    free(group);
}

void keras_visit_weights(const char *architecture, const struct model *model,
                         const float *parameters, keras_tensor_fn *visit, void *context)
{
    struct error err;
    struct translation translation;
    struct model *again = ALLOC(struct model);
    enum status st = translation_make(architecture, &translation, again, &err);
    ASSERT(st == STATUS_OK);
    free(again);

    struct loader listed = {0};
    list_holders(&translation, model, &listed);
    for (size_t i = 0; i < listed.count; i++)
        visit_group(&listed.holders[i], parameters, visit, context);
    free(listed.holders);
    translation_free(&translation);
}
