#include "tests/gpu/checks.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "tests/gpu/awkward_graphs.h"
#include "tests/support/backend_suite.h"
#include "tests/support/graph_words.h"
#include "trainer/backend/self_check.h"
#include "trainer/model/layer_list.h"
#include "trainer/settings/device.h"

enum {
    BATCH = 64,
    STEPS = 120,
    EPOCHS = 3,
};

/* Below what this model reaches on MNIST, Fashion-MNIST and the generated set. Chance is 0.1. */
#define ACCURACY_MIN 0.85

#define REMARK(bench, ...) snprintf((bench)->remark, sizeof(bench)->remark, __VA_ARGS__)

static const struct cuda_options repeatable = {.repeatable = true};

/* Several convolutions, wide enough for the tensor cores. */
static const char deep_layers[] = "conv:32:3,conv:64:3,pool:2,conv:64:3,pool:2,flatten,dense:128";

/* Stands in for a list of layers, which cannot describe this one. */
static const char residual_layers[] = "a residual network";

static const struct layer residual[] = {
    {LAYER_CONV, .units = 32, WINDOW(3, 3), STRIDE(2, 2), .padding = {0, 1, 0, 1}},
    {NORM, RELU},
    {LAYER_DEPTHWISE, .units = 1, SAME_3},
    {LAYER_CONV, .units = 32, SAME_3},
    {NORM},
    {LAYER_ADD, FROM(2, 5), RELU},
    {LAYER_MAX_POOL, WINDOW(3, 3), STRIDE(2, 2)},
    {LAYER_DROPOUT, .rate = 0.25F},
    {.kind = LAYER_FLATTEN},
    {LAYER_DENSE, .units = EXAMPLE_CLASSES, SOFTMAX},
};

static void parse_model(const char *layers, struct model *model)
{
    struct error err;
    struct shape input = {EXAMPLE_SIDE, EXAMPLE_SIDE, 1};
    if (layers != residual_layers) {
        ASSERT(layer_list_parse(layers, input, EXAMPLE_CLASSES, model, &err) == STATUS_OK);
        return;
    }
    *model = (struct model){.input = input};
    for (size_t i = 0; i < COUNT_OF(residual); i++)
        ASSERT(model_add(model, residual[i], &err) == STATUS_OK);
    ASSERT(model_finish(model, LOSS_CROSS_ENTROPY, &err) == STATUS_OK);
}

static struct backend_config config_for(const struct model *model, size_t batch)
{
    return (struct backend_config){
        model, {OPTIMIZER_ADAM, .learning_rate = 0.001}, batch, .threads = 1};
}

/* The suite's way of making a back end takes no context. */
static const struct cuda_plugin *suite_cuda;
static struct cuda_options suite_options;

static enum status create_for_suite(const struct backend_config *config, struct backend **out,
                                    struct error *err)
{
    return suite_cuda->create(config, &suite_options, out, err);
}

static enum status check_suite(struct bench *bench, struct error *err)
{
    suite_cuda = bench->cuda;
    suite_options = repeatable;
    REMARK(bench, "every operation matches plain C, with the deterministic algorithms");
    return backend_suite_run(create_for_suite, 1, err);
}

static enum status check_tuned_suite(struct bench *bench, struct error *err)
{
    suite_cuda = bench->cuda;
    suite_options = (struct cuda_options){0};
    REMARK(bench, "and with the fastest float32 algorithms");
    return backend_suite_run(create_for_suite, 1, err);
}

static enum status check_graphs(struct bench *bench, struct error *err)
{
    suite_cuda = bench->cuda;
    REMARK(bench, "so does every layer, loss and optimizer, with both sets of algorithms");
    for (int fastest = 0; fastest < 2; fastest++) {
        suite_options = (struct cuda_options){.repeatable = !fastest};
        if (backend_suite_run_graphs(create_for_suite, 1, err) != STATUS_OK ||
            awkward_graphs_check(create_for_suite, err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status check_tf32(struct bench *bench, struct error *err)
{
    static const char *const models[] = {
        LAYER_LIST_REFERENCE,
        deep_layers,
        residual_layers,
        "conv:64:3,conv:160:3,pool:4,flatten", /* too large for plain C */
        "flatten,dense:1024,dense:1024,dense:1024,dense:3",
        "conv:16:5,conv:16:3,conv:16:3,conv:16:3,conv:16:3,conv:16:3,conv:16:3,pool:3,flatten",
    };
    struct model *model = ALLOC(struct model);
    enum status st = STATUS_OK;
    for (size_t i = 0; i < COUNT_OF(models) && st == STATUS_OK; i++) {
        parse_model(models[i], model);
        struct backend_config config = config_for(model, BATCH);
        struct backend *backend = NULL;
        st = bench->cuda->create(&config, &(struct cuda_options){.tf32 = true}, &backend, err);
        if (st == STATUS_OK && self_check(backend, SELF_CHECK_TF32 / 2, err) != STATUS_OK)
            st = error_wrap(err, "%s", models[i]);
        backend_destroy(backend);
    }
    free(model);
    REMARK(bench, "%zu models pass the start-up check at half its tolerance", COUNT_OF(models));
    return st;
}

/* Ways to run the same steps, which must all end in the same bits. */
enum manner {
    QUEUED,    /* as far ahead of the GPU as it allows */
    IN_TURN,   /* waiting for each step */
    RESUMED,   /* in a new back end from half way */
    EXCHANGED, /* as the only rank, through host memory */
    JOINED,    /* as the only rank, through NCCL */
};

static enum status count_start(void *context, float *gradients, size_t count, struct error *err)
{
    (void)gradients, (void)err;
    *(size_t *)context += count;
    return STATUS_OK;
}

static enum status finish_at_once(void *context, struct error *err)
{
    (void)context, (void)err;
    return STATUS_OK;
}

static enum status resume(const struct bench *bench, struct backend **backend, float *scratch,
                          struct error *err)
{
    struct backend *before = *backend;
    if (bench->cuda->create(&before->config, &repeatable, backend, err) != STATUS_OK)
        return error_status(err);
    (*backend)->updates = before->updates;
    enum status st = STATUS_OK;
    for (enum buffer buffer = 0; st == STATUS_OK && buffer < BUFFER_COUNT; buffer++) {
        st = backend_read(before, buffer, scratch, err);
        if (st == STATUS_OK)
            st = backend_write(*backend, buffer, scratch, err);
    }
    backend_destroy(before);
    return st;
}

static enum status run_steps(const struct bench *bench, enum manner manner,
                             struct backend **backend, float *parameters, struct error *err)
{
    enum status st = backend_initialize(*backend, 1, err);
    for (size_t step = 0; step < STEPS && st == STATUS_OK; step++) {
        size_t first = step * BATCH % bench->training.count;
        struct batch batch = examples_batch(&bench->training, first, step % 7 ? BATCH : step % 5);
        uint64_t keys[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            keys[i] = step * BATCH + i;
        batch.keys = keys;
        st = backend_run(*backend, PASS_TRAIN, &batch, err);
        if (st == STATUS_OK && manner == IN_TURN)
            st = backend_read_metrics(*backend, &(struct metrics){0}, err);
        if (st == STATUS_OK && manner == RESUMED && step == STEPS / 2)
            st = resume(bench, backend, parameters, err);
    }
    return st == STATUS_OK ? backend_read(*backend, BUFFER_PARAMETERS, parameters, err) : st;
}

static enum status train_in_manner(const struct bench *bench, const struct model *model,
                                   enum manner manner, float *parameters, struct error *err)
{
    size_t exchanged = 0;
    struct exchange alone = {count_start, finish_at_once, .context = &exchanged, .size = 1};
    struct backend_config config = config_for(model, BATCH);
    config.exchange = manner == EXCHANGED || manner == JOINED ? &alone : NULL;
    struct backend *backend = NULL;
    struct nccl_id id;
    enum status st = bench->cuda->create(&config, &repeatable, &backend, err);
    if (st == STATUS_OK && manner == JOINED)
        st = bench->cuda->make_id(&id, err);
    if (st == STATUS_OK && manner == JOINED)
        st = bench->cuda->join(backend, &id, err);
    if (st == STATUS_OK)
        st = run_steps(bench, manner, &backend, parameters, err);
    backend_destroy(backend);
    if (st == STATUS_OK && exchanged != (manner == EXCHANGED ? STEPS * model->buffer_floats : 0))
        return error_set(err, STATUS_BAD_DATA, "%zu gradients went through the host", exchanged);
    return st;
}

static enum status compare_manner(const struct bench *bench, enum manner manner, struct error *err)
{
    static const char *const models[] = {LAYER_LIST_REFERENCE, deep_layers, residual_layers};
    struct model *model = ALLOC(struct model);
    enum status st = STATUS_OK;
    for (size_t i = 0; i < COUNT_OF(models) && st == STATUS_OK; i++) {
        parse_model(models[i], model);
        size_t bytes = model->buffer_floats * sizeof(float);
        void *expected = alloc_bytes(bytes), *got = alloc_bytes(bytes);
        st = train_in_manner(bench, model, QUEUED, expected, err);
        if (st == STATUS_OK)
            st = train_in_manner(bench, model, manner, got, err);
        if (st == STATUS_OK && memcmp(expected, got, bytes) != 0)
            st = error_set(err, STATUS_BAD_DATA, "%s: the weights differ", models[i]);
        free(got);
        free(expected);
    }
    free(model);
    return st;
}

static enum status check_repeats(struct bench *bench, struct error *err)
{
    REMARK(bench, "%d steps give the same bits queued ahead, one by one, and resumed", STEPS);
    if (compare_manner(bench, IN_TURN, err) != STATUS_OK)
        return error_wrap(err, "one step at a time");
    return compare_manner(bench, RESUMED, err) == STATUS_OK ? STATUS_OK
                                                            : error_wrap(err, "resumed");
}

static enum status check_host_exchange(struct bench *bench, struct error *err)
{
    REMARK(bench, "and with the gradients passing through host memory");
    return compare_manner(bench, EXCHANGED, err);
}

static enum status check_nccl(struct bench *bench, struct error *err)
{
    bench->skipped = !*bench->cuda->has_nccl;
    REMARK(bench, "%s",
           bench->skipped ? "built without NCCL" : "and with NCCL in the graph, for one rank");
    return bench->skipped ? STATUS_OK : compare_manner(bench, JOINED, err);
}

/* The model is so deep that memory runs out before any one tensor is too large. */
static enum status check_memory_advice(struct bench *bench, struct error *err)
{
    struct model *model = ALLOC(struct model);
    parse_model("conv:64:1,conv:64:1,conv:64:1,conv:64:1,conv:64:1,conv:64:1,conv:64:1,conv:64:1,"
                "conv:64:1,conv:64:1,conv:64:1,conv:64:1,pool:28,flatten",
                model);
    struct backend_config config = config_for(model, 1 << 20);
    struct backend *backend = NULL;
    enum status st = bench->cuda->create(&config, &repeatable, &backend, err);
    const char *advice = st == STATUS_LIMIT ? strstr(err->message, "--batch_size ") : NULL;
    if (advice) {
        REMARK(bench, "\"%.200s\", and that fits", err->message);
        config.batch_max = strtoul(strchr(advice, ' '), NULL, 10);
        st = bench->cuda->create(&config, &repeatable, &backend, err);
    } else if (st == STATUS_OK) {
        st = error_set(err, STATUS_BAD_DATA, "a batch that needs terabytes was accepted");
    }
    backend_destroy(backend);
    free(model);
    return st;
}

static enum status run_epoch(struct backend *backend, enum pass pass,
                             const struct examples *examples, struct metrics *metrics,
                             struct error *err)
{
    enum status st = backend_write_metrics(backend, &(struct metrics){0}, err);
    for (size_t first = 0; first < examples->count && st == STATUS_OK; first += BATCH) {
        struct batch batch = examples_batch(examples, first, BATCH);
        st = backend_run(backend, pass, &batch, err);
    }
    return st == STATUS_OK ? backend_read_metrics(backend, metrics, err) : st;
}

static enum status check_learning(struct bench *bench, struct error *err)
{
    struct backend_config config = config_for(&bench->reference, BATCH);
    struct backend *backend;
    if (device_open(&(struct device_request){.device = DEVICE_CUDA}, &config, &backend, err) !=
        STATUS_OK)
        return error_status(err);
    struct metrics metrics;
    enum status st = backend_initialize(backend, 0, err);
    for (int epoch = 0; epoch < EPOCHS && st == STATUS_OK; epoch++)
        st = run_epoch(backend, PASS_TRAIN, &bench->training, &metrics, err);
    if (st == STATUS_OK)
        st = run_epoch(backend, PASS_EVALUATE, &bench->test, &metrics, err);
    double accuracy = st == STATUS_OK ? (double)metrics.correct / (double)bench->test.count : 0;
    REMARK(bench, "test accuracy %.4f after %d epochs of Adam on %s", accuracy, EPOCHS,
           backend->description);
    backend_destroy(backend);
    if (st == STATUS_OK && accuracy < ACCURACY_MIN)
        return error_set(err, STATUS_BAD_DATA, "the test accuracy is only %.4f", accuracy);
    return st;
}

const struct gpu_check gpu_checks[] = {
    {"suite", check_suite}, {"tuned", check_tuned_suite},    {"graphs", check_graphs},
    {"tf32", check_tf32},   {"repeats", check_repeats},      {"exchange", check_host_exchange},
    {"nccl", check_nccl},   {"memory", check_memory_advice}, {"learning", check_learning},
    {NULL, NULL},
};
