#include "trainer/checkpoint/checkpoint.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "trainer/model/weight_shape.h"

#define KEY_VERSION "millrace/version"
#define KEY_POSITION "millrace/position"
#define KEY_STATE "millrace/state"
#define KEY_ITERATIONS "optimizer/iterations"

static const char *key_prefix(const struct backend_config *config, enum buffer buffer)
{
    enum optimizer_kind kind = config->optimizer.kind;
    if (buffer == BUFFER_SLOT_0)
        return kind == OPTIMIZER_NESTEROV ? "optimizer/velocity/" : "optimizer/mean_square/";
    if (buffer == BUFFER_SLOT_1)
        return kind == OPTIMIZER_ADADELTA ? "optimizer/mean_square_step/" : "optimizer/mean/";
    return "";
}

/* One of a layer's tensors, in one of the flat buffers. */
struct weight {
    char key[80];
    struct weight_shape shape;
    struct range range;
};

/* The optimizer has no state for moving statistics. The caller frees the list. */
static struct weight *list_weights(const struct backend_config *config, enum buffer buffer,
                                   size_t *count)
{
    const struct model *model = config->model;
    enum weight_role roles = buffer == BUFFER_PARAMETERS ? WEIGHT_ROLES : WEIGHT_MEAN;
    struct weight *weights = ALLOC_ARRAY(struct weight, model->layer_count * WEIGHT_ROLES);
    *count = 0;
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        for (enum weight_role role = 0; role < roles; role++) {
            struct range range = layer_weights(layer, role);
            if (range.count == 0)
                continue;
            struct weight *weight = &weights[(*count)++];
            *weight = (struct weight){.shape = weight_shape(layer, role), .range = range};
            snprintf(weight->key, sizeof weight->key, "%slayers/%zu/%s", key_prefix(config, buffer),
                     i, weight_name(layer, role));
        }
    }
    return weights;
}

static void add_number(struct bundle *bundle, const char *key, uint64_t number)
{
    bundle_add(bundle, key, DTYPE_INT64, (struct weight_shape){0}, &number);
}

static void add_bytes(struct bundle *bundle, const char *key, const void *data, size_t size)
{
    bundle_add(bundle, key, DTYPE_UINT8, (struct weight_shape){1, {size}}, data);
}

static enum status capture_buffer(struct backend *backend, enum buffer buffer,
                                  struct bundle *bundle, struct error *err)
{
    size_t count;
    struct weight *weights = list_weights(&backend->config, buffer, &count);
    float *floats = alloc_resize(NULL, backend->config.model->buffer_floats, sizeof(float));
    enum status st = backend_read(backend, buffer, floats, err);
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        bundle_add(bundle, weights[i].key, DTYPE_FLOAT32, weights[i].shape,
                   floats + weights[i].range.first);
    free(floats);
    free(weights);
    return st;
}

enum status checkpoint_capture(struct backend *backend, const struct run_state *state,
                               const json_t *recipe, struct checkpoint *checkpoint,
                               struct error *err)
{
    *checkpoint =
        (struct checkpoint){.state = run_state_copy(state), .recipe = json_deep_copy(recipe)};
    for (enum buffer buffer = 0; backend_has_buffer(&backend->config, buffer); buffer++)
        if (buffer != BUFFER_GRADIENTS &&
            capture_buffer(backend, buffer, &checkpoint->bundle, err) != STATUS_OK)
            return error_status(err);
    add_number(&checkpoint->bundle, KEY_ITERATIONS, backend->updates);
    return STATUS_OK;
}

static bool is_finite(struct span floats)
{
    bool finite = true;
    for (size_t at = 0; at < floats.size; at += sizeof(float)) {
        float value;
        memcpy(&value, floats.data + at, sizeof value);
        finite &= isfinite(value) != 0;
    }
    return finite;
}

enum status checkpoint_seal(struct checkpoint *checkpoint, struct error *err)
{
    struct bundle *bundle = &checkpoint->bundle;
    for (const struct bundle_tensor *t = bundle->tensors; t < bundle->tensors + bundle->count; t++)
        if (t->dtype == DTYPE_FLOAT32 && !is_finite(bundle_values(bundle, t)))
            return error_set(err, STATUS_BAD_DATA, "%s is no longer finite; lower --learning_rate",
                             t->key);

    json_t *json = run_state_to_json(&checkpoint->state);
    json_object_set(json, "settings", checkpoint->recipe);
    char *text = json_dumps(json, JSON_COMPACT);
    ASSERT(text);
    add_bytes(bundle, KEY_STATE, text, strlen(text));
    add_bytes(bundle, KEY_POSITION, checkpoint->state.position, checkpoint->state.position_size);
    add_number(bundle, KEY_VERSION, CHECKPOINT_VERSION);
    bundle_seal(bundle);
    free(text);
    json_decref(json);
    return STATUS_OK;
}

static enum status copy_tensor(const struct bundle *bundle, const char *key, enum dtype dtype,
                               void *to, size_t count, struct error *err)
{
    const struct bundle_tensor *tensor = bundle_find(bundle, key, dtype);
    if (!tensor || tensor->size != count * dtype_size(dtype))
        return error_set(err, STATUS_BAD_DATA, "it has no %s of %zu %s values", key, count,
                         dtype_name(dtype));
    memcpy(to, bundle_values(bundle, tensor).data, tensor->size);
    return STATUS_OK;
}

static enum status decode_state(struct checkpoint *checkpoint, struct error *err)
{
    const struct bundle *bundle = &checkpoint->bundle;
    const struct bundle_tensor *state = bundle_find(bundle, KEY_STATE, DTYPE_UINT8);
    const struct bundle_tensor *position = bundle_find(bundle, KEY_POSITION, DTYPE_UINT8);
    if (!state || !position || position->size == 0 || position->size > POSITION_BYTES_MAX)
        return error_set(err, STATUS_BAD_DATA, "it lacks " KEY_STATE " or " KEY_POSITION);
    checkpoint->state.position_size = position->size;
    memcpy(checkpoint->state.position, bundle_values(bundle, position).data, position->size);

    struct span text = bundle_values(bundle, state);
    json_t *json = json_loadb((const char *)text.data, text.size, 0, NULL);
    checkpoint->recipe = json_incref(json_object_get(json, "settings"));
    bool sound =
        json_is_object(checkpoint->recipe) && run_state_from_json(json, &checkpoint->state);
    json_decref(json);
    return sound ? STATUS_OK : error_set(err, STATUS_BAD_DATA, KEY_STATE " is malformed");
}

enum status checkpoint_decode(struct checkpoint *checkpoint, const char *prefix, struct error *err)
{
    struct bundle *bundle = &checkpoint->bundle;
    if (bundle_read_index(bundle, err) != STATUS_OK)
        return error_wrap(err, "%s" BUNDLE_INDEX_SUFFIX, prefix);
    if (!bundle_find(bundle, KEY_VERSION, DTYPE_INT64))
        return error_set(err, STATUS_INVALID, "%s is a checkpoint of some other program", prefix);
    uint64_t version;
    if (bundle_check_data(bundle, err) != STATUS_OK ||
        copy_tensor(bundle, KEY_VERSION, DTYPE_INT64, &version, 1, err) != STATUS_OK)
        return error_wrap(err, "%s" BUNDLE_DATA_SUFFIX, prefix);
    if (version < 1 || version > CHECKPOINT_VERSION)
        return error_set(err, STATUS_INVALID,
                         "%s is from a newer Millrace (format %" PRIu64 "; this one reads %d)",
                         prefix, version, CHECKPOINT_VERSION);
    return decode_state(checkpoint, err) == STATUS_OK ? STATUS_OK : error_wrap(err, "%s", prefix);
}

static enum status read_buffer(const struct bundle *bundle, const struct backend_config *config,
                               enum buffer buffer, float *floats, struct error *err)
{
    size_t count;
    struct weight *weights = list_weights(config, buffer, &count);
    enum status st = STATUS_OK;
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        st = copy_tensor(bundle, weights[i].key, DTYPE_FLOAT32, floats + weights[i].range.first,
                         weights[i].range.count, err);
    free(weights);
    return st;
}

static enum status restore_buffer(const struct bundle *bundle, struct backend *backend,
                                  enum buffer buffer, struct error *err)
{
    float *floats = ALLOC_ARRAY(float, backend->config.model->buffer_floats);
    enum status st = read_buffer(bundle, &backend->config, buffer, floats, err);
    if (st == STATUS_OK)
        st = backend_write(backend, buffer, floats, err);
    free(floats);
    return st;
}

enum status checkpoint_read_weights(const struct checkpoint *checkpoint, const struct model *model,
                                    float *parameters, struct error *err)
{
    return read_buffer(&checkpoint->bundle, &(struct backend_config){.model = model},
                       BUFFER_PARAMETERS, parameters, err);
}

enum status checkpoint_restore_weights(const struct checkpoint *checkpoint, struct backend *backend,
                                       struct error *err)
{
    return restore_buffer(&checkpoint->bundle, backend, BUFFER_PARAMETERS, err);
}

enum status checkpoint_restore_optimizer(const struct checkpoint *checkpoint,
                                         struct backend *backend, struct error *err)
{
    for (enum buffer slot = BUFFER_SLOT_0; slot < BUFFER_COUNT; slot++)
        if (backend_has_buffer(&backend->config, slot) &&
            restore_buffer(&checkpoint->bundle, backend, slot, err) != STATUS_OK)
            return error_status(err);
    return copy_tensor(&checkpoint->bundle, KEY_ITERATIONS, DTYPE_INT64, &backend->updates, 1, err);
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    run_state_free(&checkpoint->state);
    json_decref(checkpoint->recipe);
    bundle_free(&checkpoint->bundle);
    *checkpoint = (struct checkpoint){0};
}
