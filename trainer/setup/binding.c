#include "trainer/setup/binding.h"

#include <stdio.h>
#include <string.h>

#include "common/array/axes.h"
#include "common/base/alloc.h"

struct found {
    const struct millrace_feature *features[BINDING_INPUTS_MAX];
    size_t count;   /* which may be more than were kept */
    bool is_listed; /* the user gave the order */
};

static enum status find_one(const struct millrace_schema *schema, const char *name,
                            struct found *found, struct error *err)
{
    size_t first, count;
    struct millrace_error error;
    if (millrace_schema_find(schema, name, &first, &count, &error) != MILLRACE_OK)
        return error_set(err, STATUS_BAD_DATA, "%s", error.message);
    for (size_t i = 0; i < count; i++, found->count++)
        if (found->count < BINDING_INPUTS_MAX)
            found->features[found->count] = schema->features[first + i];
    return STATUS_OK;
}

/* A feature or a group, or else several with commas between them. */
static enum status find(const struct millrace_schema *schema, const char *names,
                        struct found *found, struct error *err)
{
    *found = (struct found){0};
    enum status st = find_one(schema, names, found, err);
    if (st == STATUS_OK || !strchr(names, ','))
        return st;
    found->is_listed = true;
    char *copy = alloc_string(names), *rest = copy;
    for (st = STATUS_OK; rest && st == STATUS_OK;)
        st = find_one(schema, strsep(&rest, ","), found, err);
    free(copy);
    return st;
}

static struct bound_feature bind(const struct millrace_feature *feature)
{
    struct bound_feature bound = {.is_float = feature->dtype == MILLRACE_FLOAT32 ||
                                              feature->dtype == MILLRACE_FLOAT64,
                                  .elements = feature->field->elements};
    snprintf(bound.name, sizeof bound.name, "%s", feature->name);
    return bound;
}

static bool is_number_list(const struct millrace_feature *feature)
{
    return feature->source == MILLRACE_INT64_LIST || feature->source == MILLRACE_FLOAT_LIST;
}

static enum status check_rows(const struct millrace_feature *feature, const char *wanting,
                              const uint64_t *sizes, size_t rank, struct error *err)
{
    if (axes_fit(feature->shape, feature->rank, sizes, rank))
        return STATUS_OK;
    char has[AXES_TEXT_BYTES], wanted[AXES_TEXT_BYTES];
    return error_set(err, STATUS_BAD_DATA, "'%s' has rows of %s values, but %s %s", feature->name,
                     axes_format(feature->shape, feature->rank, has), wanting,
                     axes_format(sizes, rank, wanted));
}

static enum status check_input(const struct settings *settings, size_t index,
                               const struct millrace_feature *feature, struct error *err)
{
    const struct image_flags *image = &settings->image;
    if (!settings->own_model.architecture || image->transform || settings->validation_transform) {
        const uint64_t stored[] = {image->stored.height, image->stored.width,
                                   image->stored.channels};
        return check_rows(feature, "--image_shape is", stored, COUNT_OF(stored), err);
    }
    struct model_input input = model_input(&settings->model, index);
    char *wanting = model_input_count(&settings->model) > 1
                        ? alloc_format("the model's input %zu, '%s', takes", index + 1, input.name)
                        : alloc_string("the model takes");
    enum status st = check_rows(feature, wanting, input.sizes, input.rank, err);
    free(wanting);
    return st;
}

static enum status bind_input(const struct settings *settings, size_t index,
                              const struct millrace_feature *feature, struct binding *binding,
                              struct error *err)
{
    struct bound_feature *bound = &binding->inputs[index];
    *bound = bind(feature);
    bool by_flags = binding->input_count == 1 && settings->image.image_type != IMAGE_STORAGE_AUTO;
    if (binding->is_table && feature->source == MILLRACE_STRINGS)
        return error_set(err, STATUS_BAD_DATA, "dataset '%s' holds strings, expected numbers",
                         feature->name);
    if (binding->is_table)
        bound->source = bound->is_float ? MILLRACE_FLOAT_LIST : MILLRACE_INT64_LIST;
    else if (is_number_list(feature) && !by_flags)
        bound->source = feature->source;
    else if (binding->input_count > 1)
        return error_set(err, STATUS_BAD_DATA,
                         "'%s' is no list of numbers, as each of several inputs must be",
                         feature->name);
    else if (feature->content != MILLRACE_CONTENT_OTHER && !by_flags)
        bound->is_encoded = true;
    /* Where a sample's lengths vary, reading finds the record that is wrong. */
    return bound->source && !feature->varying ? check_input(settings, index, feature, err)
                                              : STATUS_OK;
}

/* NULL unless exactly one member has the name. */
static const struct millrace_feature *member_named(const struct found *group, const char *name)
{
    const struct millrace_feature *member = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < group->count; i++)
        if (strcmp(basename(group->features[i]->name), name) == 0) {
            member = group->features[i];
            matches++;
        }
    return matches == 1 ? member : NULL;
}

/* Members that bear the inputs' names go to those inputs, although "x10" sorts before "x9". */
static void order_by_inputs(const struct model *model, struct found *group)
{
    struct found ordered = *group;
    for (size_t i = 0; i < group->count; i++) {
        ordered.features[i] = member_named(group, model_input(model, i).name);
        if (!ordered.features[i])
            return;
    }
    *group = ordered;
}

static enum status bind_inputs(const struct settings *settings,
                               const struct millrace_schema *schema, struct binding *binding,
                               struct error *err)
{
    const char *name = settings->image.image_feature;
    size_t inputs = binding->input_count = model_input_count(&settings->model);
    if (inputs > BINDING_INPUTS_MAX)
        return error_set(err, STATUS_LIMIT, "a model may have %d inputs", BINDING_INPUTS_MAX);
    struct found found;
    if (find(schema, name, &found, err) != STATUS_OK)
        return error_status(err);
    if (found.count != inputs)
        return error_set(err, STATUS_BAD_DATA, "'%s' gives %zu input%s, but the model takes %zu",
                         name, found.count, found.count == 1 ? "" : "s", inputs);
    if (!found.is_listed)
        order_by_inputs(&settings->model, &found);
    for (size_t i = 0; i < inputs; i++)
        if (bind_input(settings, i, found.features[i], binding, err) != STATUS_OK)
            return error_status(err);
    return STATUS_OK;
}

/* A class's number, or a value for each output. */
static enum status check_label(const struct model *model, const struct millrace_feature *feature,
                               struct error *err)
{
    struct shape shape = model->layers[model->layer_count - 1].output;
    const uint64_t output[] = {shape.height, shape.width, shape.channels};
    size_t rank = model_value_rank(model, model->layer_count);
    bool has_classes = model_classes(model) == shape.channels;
    bool is_class = axes_fit(feature->shape, feature->rank, NULL, 0) && has_classes;
    if (is_class)
        return STATUS_OK;
    return check_rows(feature,
                      has_classes && shape.channels > 1
                          ? "a label is one class, or as many values as the model gives:"
                          : "the model gives",
                      output + SHAPE_AXES - rank, rank, err);
}

static enum status bind_label(const struct settings *settings, const struct millrace_schema *schema,
                              struct binding *binding, struct error *err)
{
    const char *name = settings->image.label_feature;
    struct found found;
    if (find(schema, name, &found, err) != STATUS_OK)
        return error_status(err);
    if (found.count != 1)
        return error_set(err, STATUS_BAD_DATA,
                         "'%s' gives %zu sets of labels, but the model has one output", name,
                         found.count);
    const struct millrace_feature *feature = found.features[0];
    struct bound_feature *bound = &binding->label;
    *bound = bind(feature);
    if (binding->is_table)
        bound->source = MILLRACE_FLOAT_LIST;
    else if (is_number_list(feature) && !flags_given(settings->flags, "label_type"))
        bound->source = feature->source;
    return feature->varying ? STATUS_OK : check_label(&settings->model, feature, err);
}

enum status binding_find(const struct settings *settings, const struct millrace_schema *schema,
                         bool labelled, struct binding *binding, struct error *err)
{
    memset(binding, 0, sizeof *binding);
    binding->is_table = schema->hdf5_files > 0;
    binding->labelled = labelled;
    if (bind_inputs(settings, schema, binding, err) != STATUS_OK)
        return error_status(err);
    return labelled ? bind_label(settings, schema, binding, err) : STATUS_OK;
}

enum status binding_match(const struct settings *settings, const struct binding *wanted,
                          const char *first, const struct binding *found, struct error *err)
{
    bool floats = found->inputs[0].is_float;
    if (settings->image.divisor_basis != DIVISOR_FIXED && floats != wanted->inputs[0].is_float)
        return error_set(err, STATUS_BAD_DATA,
                         "'%s' holds %s, but in %s it holds %s; give the --divisor that suits both",
                         found->inputs[0].name, floats ? "floats" : "integers", first,
                         floats ? "integers" : "floats");
    for (size_t i = 0; i < wanted->input_count; i++)
        if (strcmp(wanted->inputs[i].name, found->inputs[i].name) != 0)
            return error_set(err, STATUS_BAD_DATA, "it has '%s' where %s has '%s'",
                             found->inputs[i].name, first, wanted->inputs[i].name);
    if (wanted->label.elements != found->label.elements)
        return error_set(err, STATUS_BAD_DATA, "'%s' has %u value%s a row, but in %s it has %u",
                         found->label.name, found->label.elements,
                         found->label.elements == 1 ? "" : "s", first, wanted->label.elements);
    return STATUS_OK;
}

static void describe_label(const struct bound_feature *label, const struct model *model,
                           bool is_table, struct millrace_field *field)
{
    size_t outputs = model_classes(model);
    field->feature = label->name;
    field->source = label->source ? label->source : field->source;
    if (label->elements != outputs) {
        /* Whole numbers, however they are stored. */
        field->source = is_table ? MILLRACE_INT64_LIST : field->source;
        field->max = (int64_t)outputs - 1;
        return;
    }
    field->dtype = MILLRACE_FLOAT32;
    field->elements = label->elements;
    /* Labels 1 and 2, or -1 and 1, would train a cross-entropy to nonsense. */
    field->bounded = !label->is_float && model->loss != LOSS_SQUARED_ERROR;
    field->max = field->bounded ? 1 : 0;
}

/* The first input goes through the image flags, which know about transforms and encoded images. */
static enum status describe_image(const struct binding *binding, const struct settings *settings,
                                  const char *steps, struct image_job *job, struct error *err)
{
    const struct bound_feature *input = &binding->inputs[0];
    struct image_flags image = settings->image;
    image.image_feature = input->name;
    /* Files may differ in their types, and only a transform needs to know of integers. */
    if (input->source == MILLRACE_FLOAT_LIST || (binding->is_table && !steps))
        image.image_type = IMAGE_STORAGE_FLOAT;
    else if (input->source == MILLRACE_INT64_LIST)
        image.image_type = IMAGE_STORAGE_INT64;
    else if (input->is_encoded)
        image.image_type = IMAGE_STORAGE_ENCODED;
    if (image_flags_describe(&image, steps, job, err) != STATUS_OK)
        return error_wrap(err, "--transform");
    job->fields[IMAGE_FIELD].keep_uint8 = true;
    return STATUS_OK;
}

enum status binding_describe(const struct binding *binding, const struct settings *settings,
                             const char *steps, struct bound_job *bound, struct error *err)
{
    if (describe_image(binding, settings, steps, &bound->job, err) != STATUS_OK)
        return error_status(err);
    bound->fields[0] = bound->job.fields[IMAGE_FIELD];
    size_t inputs = binding->input_count;
    for (size_t i = 0; inputs > 1 && i < inputs; i++)
        bound->fields[i] = (struct millrace_field){
            .feature = binding->inputs[i].name,
            .source = binding->is_table ? MILLRACE_FLOAT_LIST : binding->inputs[i].source,
            .elements = (uint32_t)model_input(&settings->model, i).values,
            .dtype = MILLRACE_FLOAT32,
            .divisor = (float)settings->image.divisor};
    if (binding->labelled) {
        describe_label(&binding->label, &settings->model, binding->is_table,
                       &bound->job.fields[LABEL_FIELD]);
        bound->fields[inputs] = bound->job.fields[LABEL_FIELD];
    }
    bound->field_count = inputs + binding->labelled;
    return STATUS_OK;
}
