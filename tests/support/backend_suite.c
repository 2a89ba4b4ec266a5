#include "tests/support/backend_suite.h"

#include <math.h>
#include <string.h>

#include "common/base/alloc.h"
#include "tests/support/graphs.h"
#include "trainer/backend/plain/plain.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        if ((call) != STATUS_OK)                                                                   \
            return error_status(err);                                                              \
    } while (0)

/* Between them: each fusion and its absence, rows and columns on both sides of every vector and
 * tile width, pixels that pooling drops, and dense layers both narrow and wide. */
static const struct trial_spec chain_specs[] = {
    {"flatten", {1, 1, 1}, 2, .batch_max = 3},
    {"flatten", {3, 5, 2}, 17, .batch_max = 11},
    {"dense:33,dense:7:linear,dense:70", {1, 1, 101}, 5, .batch_max = 19},
    {"dense:131,dense:65", {1, 1, 139}, 130, .batch_max = 5},
    {"dense:600", {1, 1, 15}, 3, .batch_max = 3},
    {"conv:32:3,pool:2,flatten,dense:64", {10, 10, 1}, 10, .batch_max = 9},
    {"conv:19:3x2,pool:2,flatten,dense:37", {11, 10, 3}, 3, .batch_max = 7},
    {"conv:9:2:linear,flatten,dense:50", {6, 5, 2}, 4, .batch_max = 6},
    {"conv:5:5,pool:2,conv:49:3,pool:2,flatten,dense:9", {17, 19, 1}, 4, .batch_max = 3},
    {"conv:17:1,conv:70:2:linear,pool:2,flatten", {5, 6, 4}, 6, .batch_max = 3},
    {"conv:16:3,conv:8:3,conv:24:1x3,flatten,dense:12", {7, 9, 3}, 3, .batch_max = 4},
    {"conv:21:2,pool:3x2,conv:3:2,pool:1x2,flatten", {12, 11, 1}, 2, .batch_max = 5},
    {"pool:2,conv:6:2,pool:2,pool:2,flatten", {19, 18, 2}, 3, .batch_max = 5},
    {"conv:7:4,flatten,dense:3", {4, 4, 5}, 2, .batch_max = 67},
    {"conv:48:2,pool:2,flatten,dense:180", {3, 3, 1}, 2, .batch_max = 2},
    {"conv:3:2x3:linear,pool:2,flatten", {21, 12, 1}, 3, .batch_max = 8},
    {"conv:6:3,pool:2,flatten", {7, 6, 4}, 3, .batch_max = 3},
};

/* Two back ends on one trial, with room to read a buffer from each. */
struct pair {
    const struct trial *trial;
    struct backend *plain, *tested;
    float *expected, *got;
    size_t exchanged; /* ranges that the tested one has started and not finished */
    float *ranges[EXCHANGE_RANGES];
    size_t range_counts[EXCHANGE_RANGES];
};

static enum status compare(const float *expected, const float *got, size_t count, struct error *err)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - expected[i]) <=
              BACKEND_SUITE_TOLERANCE * largest + BACKEND_SUITE_FLOOR))
            return error_set(err, STATUS_BAD_DATA, "value %zu is %.9g, not %.9g", i, got[i],
                             expected[i]);
    return STATUS_OK;
}

static enum status compare_buffer(struct pair *pair, enum buffer buffer, struct error *err)
{
    static const char *const roles[] = {"kernel", "bias", "mean", "variance"};
    const struct model *model = &pair->trial->model;
    TRY(backend_read(pair->plain, buffer, pair->expected, err));
    TRY(backend_read(pair->tested, buffer, pair->got, err));
    for (size_t i = 0; i < model->layer_count; i++) {
        for (enum weight_role role = 0; role < WEIGHT_ROLES; role++) {
            struct range at = layer_weights(&model->layers[i], role);
            if (compare(pair->expected + at.first, pair->got + at.first, at.count, err) !=
                STATUS_OK)
                return error_wrap(err, "buffer %d, layer %zu's %s", (int)buffer, i + 1,
                                  roles[role]);
        }
    }
    return STATUS_OK;
}

static enum status compare_state(struct pair *pair, struct error *err)
{
    for (enum buffer buffer = 0; backend_has_buffer(&pair->plain->config, buffer); buffer++)
        if (buffer != BUFFER_GRADIENTS)
            TRY(compare_buffer(pair, buffer, err));
    return STATUS_OK;
}

static enum status compare_outputs(struct pair *pair, size_t count, struct error *err)
{
    TRY(backend_read_predictions(pair->plain, pair->expected, err));
    TRY(backend_read_predictions(pair->tested, pair->got, err));
    if (compare(pair->expected, pair->got, count * model_classes(&pair->trial->model), err) !=
        STATUS_OK)
        return error_wrap(err, "predictions");

    struct metrics expected, got;
    TRY(backend_read_metrics(pair->plain, &expected, err));
    TRY(backend_read_metrics(pair->tested, &got, err));
    if (got.examples != expected.examples || got.correct != expected.correct)
        return error_set(err, STATUS_BAD_DATA, "the counts of examples differ");
    if (compare(&(float){(float)expected.loss}, &(float){(float)got.loss}, 1, err) != STATUS_OK)
        return error_wrap(err, "loss");
    return STATUS_OK;
}

static enum status run_both(struct pair *pair, enum pass pass, struct batch batch,
                            struct error *err)
{
    TRY(backend_run(pair->plain, pass, &batch, err));
    TRY(backend_run(pair->tested, pass, &batch, err));
    if (compare_outputs(pair, batch.count, err) != STATUS_OK ||
        (pass == PASS_GRADIENTS && compare_buffer(pair, BUFFER_GRADIENTS, err) != STATUS_OK) ||
        compare_state(pair, err) != STATUS_OK)
        return error_wrap(err, "pass %d on %zu examples", (int)pass, batch.count);
    return STATUS_OK;
}

/* Short batches follow the full one, so that anything left over from it would show. */
static enum status check_gradients(struct pair *pair, struct error *err)
{
    size_t most = pair->trial->batch_max;
    struct batch short_batch = trial_batch(pair->trial, 1, most / 2, DTYPE_FLOAT32);
    short_batch.global_count = most + 3;
    struct batch unlabelled = trial_batch(pair->trial, 1, 1, DTYPE_UINT8);
    unlabelled.labels = NULL;
    unlabelled.targets = NULL;

    TRY(run_both(pair, PASS_GRADIENTS, trial_batch(pair->trial, 0, most, DTYPE_UINT8), err));
    TRY(run_both(pair, PASS_GRADIENTS, short_batch, err));
    TRY(run_both(pair, PASS_GRADIENTS, trial_batch(pair->trial, 0, 0, DTYPE_UINT8), err));
    TRY(run_both(pair, PASS_EVALUATE, trial_batch(pair->trial, 0, 1, DTYPE_FLOAT32), err));
    return run_both(pair, PASS_EVALUATE, unlabelled, err);
}

static enum status write_both(struct pair *pair, enum buffer buffer, const float *from,
                              struct error *err)
{
    TRY(backend_write(pair->plain, buffer, from, err));
    return backend_write(pair->tested, buffer, from, err);
}

/* It starts as from a checkpoint. From empty slots, Adam and RMSprop would blow the rounding in a
 * gradient near 0 up to a whole step. */
static enum status check_training(struct pair *pair, struct error *err)
{
    const struct trial *trial = pair->trial;
    for (size_t i = 0; i < trial->model.buffer_floats; i++)
        pair->got[i] = fabsf(trial->parameters[i]) / 10 + 0.01F;
    for (enum buffer slot = BUFFER_SLOT_0; backend_has_buffer(&pair->plain->config, slot); slot++)
        TRY(write_both(pair, slot, pair->got, err));
    pair->plain->updates = pair->tested->updates = 100;

    TRY(run_both(pair, PASS_TRAIN, trial_batch(trial, 0, trial->batch_max, DTYPE_UINT8), err));
    TRY(run_both(pair, PASS_TRAIN, trial_batch(trial, 1, 1, DTYPE_FLOAT32), err));
    TRY(run_both(pair, PASS_TRAIN, trial_batch(trial, 0, 0, DTYPE_UINT8), err));

    for (size_t i = 0; i < trial->model.buffer_floats; i++)
        pair->got[i] = trial->parameters[i] / (i < trial->model.trained_floats ? 1.0F : 4.0F);
    TRY(write_both(pair, BUFFER_GRADIENTS, pair->got, err));
    TRY(backend_update(pair->plain, err));
    TRY(backend_update(pair->tested, err));
    return compare_state(pair, err);
}

/* A layer that turned NaN into 0 would let a ruined model train on with a plausible loss. */
static enum status check_nan_shows(struct pair *pair, struct error *err)
{
    const struct trial *trial = pair->trial;
    const struct layer *layer = trial->model.layers;
    while (layer->kernel.count == 0)
        layer++;
    trial->parameters[layer->kernel.first] = NAN;
    TRY(backend_write(pair->tested, BUFFER_PARAMETERS, trial->parameters, err));

    struct batch batch = trial_batch(trial, 0, 1, DTYPE_UINT8);
    struct metrics metrics;
    TRY(backend_run(pair->tested, PASS_TRAIN, &batch, err));
    TRY(backend_read_metrics(pair->tested, &metrics, err));
    return isnan(metrics.loss) ? STATUS_OK
                               : error_set(err, STATUS_BAD_DATA, "the loss is a number");
}

/* Stands for a second rank with the same batch. Like a real one, it reads the gradients as soon as
 * it may, and has the sums ready only at the last moment. */
static enum status start_doubling(void *context, float *gradients, size_t count, struct error *err)
{
    struct pair *pair = context;
    if (pair->exchanged == EXCHANGE_RANGES)
        return error_set(err, STATUS_INVALID, "too many ranges were exchanged");
    size_t at = pair->exchanged ? pair->range_counts[0] : 0;
    for (size_t i = 0; i < count; i++) {
        pair->got[at + i] = 2 * gradients[i];
        gradients[i] = NAN;
    }
    pair->ranges[pair->exchanged] = gradients;
    pair->range_counts[pair->exchanged++] = count;
    return STATUS_OK;
}

static enum status finish_doubling(void *context, struct error *err)
{
    struct pair *pair = context;
    size_t at = 0;
    for (size_t i = 0; i < pair->exchanged; at += pair->range_counts[i++])
        memcpy(pair->ranges[i], pair->got + at, pair->range_counts[i] * sizeof(float));
    pair->exchanged = 0;
    if (at != pair->trial->model.buffer_floats)
        return error_set(err, STATUS_INVALID, "only %zu gradients were exchanged", at);
    return STATUS_OK;
}

/* Each check runs on a pair of its own. */
struct check {
    const char *name;
    enum status (*run)(struct pair *pair, struct error *err);
    bool coarse, exchanging;
};

static const struct check checks[] = {
    {"gradients", check_gradients, false, false},
    {"gradients with ties", check_gradients, true, false},
    {"training", check_training, false, false},
    {"training with an exchange", check_training, false, true},
    {"a weight that is NaN", check_nan_shows, false, false},
};

/* Normalised values are not round numbers. Their sums would tie only in one order of addition. */
static bool convolves_after_norm(const struct trial_spec *spec)
{
    bool normalised = false;
    for (size_t i = 0; i < spec->graph_length; i++) {
        if (normalised && spec->graph[i].kind == LAYER_CONV)
            return true;
        normalised |= spec->graph[i].kind == LAYER_BATCH_NORM;
    }
    return false;
}

struct suite {
    const struct trial_spec *specs;
    size_t spec_count;
    size_t optimizers; /* the models take turns with this many kinds */
    backend_create_fn *create;
    size_t threads;
};

static enum status run_check(const struct suite *suite, const struct check *check, size_t spec,
                             struct error *err)
{
    bool coarse = check->coarse && !convolves_after_norm(&suite->specs[spec]);
    struct trial *trial = trial_create(&suite->specs[spec], spec, coarse);
    size_t room = trial->model.buffer_floats + trial->batch_max * model_classes(&trial->model);
    struct pair pair = {trial, .expected = ALLOC_ARRAY(float, room),
                        .got = ALLOC_ARRAY(float, room)};
    struct exchange doubling = {
        .start = start_doubling, .finish = finish_doubling, .context = &pair, .size = 1};
    struct backend_config config = {
        .optimizer = {(enum optimizer_kind)((spec + check->exchanging) % suite->optimizers), 0.01,
                      0.9},
        .threads = suite->threads,
        .exchange = check->exchanging ? &doubling : NULL,
    };
    enum status st = trial_open(trial, plain_backend_create, config, &pair.plain, err);
    if (st == STATUS_OK)
        st = trial_open(trial, suite->create, config, &pair.tested, err);
    if (st == STATUS_OK)
        st = check->run(&pair, err);
    backend_destroy(pair.tested);
    backend_destroy(pair.plain);
    free(pair.got);
    free(pair.expected);
    trial_destroy(trial);
    return st;
}

static enum status run_suite(const struct suite *suite, struct error *err)
{
    for (size_t spec = 0; spec < suite->spec_count; spec++)
        for (size_t i = 0; i < COUNT_OF(checks); i++)
            if (run_check(suite, &checks[i], spec, err) != STATUS_OK)
                return error_wrap(err, "%s: %s", suite->specs[spec].layers, checks[i].name);
    return STATUS_OK;
}

enum status backend_suite_run(backend_create_fn *create, size_t threads, struct error *err)
{
    return run_suite(&(struct suite){chain_specs, COUNT_OF(chain_specs), 3, create, threads}, err);
}

enum status backend_suite_run_specs(const struct trial_spec *specs, size_t count,
                                    backend_create_fn *create, size_t threads, struct error *err)
{
    return run_suite(&(struct suite){specs, count, OPTIMIZER_KINDS, create, threads}, err);
}

enum status backend_suite_run_graphs(backend_create_fn *create, size_t threads, struct error *err)
{
    return backend_suite_run_specs(graph_specs, graph_spec_count, create, threads, err);
}
