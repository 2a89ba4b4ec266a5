/* gpu_check: checks and times the CUDA back end. check.sh runs it. */
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "tests/gpu/checks.h"
#include "trainer/backend/cuda_loader.h"
#include "trainer/model/layer_list.h"
#include "trainer/settings/device.h"

enum {
    BURST_STEPS = 500,
    BURSTS = 9,
};

struct settings {
    const char *data, *layers;
    struct string_list only;
    bool generate, time, deterministic;
    int64_t batch_size;
    int optimizer;
};

static bool is_chosen(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->only.count; i++)
        if (strcmp(settings->only.items[i], name) == 0)
            return true;
    return settings->only.count == 0;
}

static enum status run_checks(const struct settings *settings, struct bench *bench,
                              struct error *err)
{
    size_t ran = 0, failed = 0;
    for (const struct gpu_check *check = gpu_checks; check->name; check++) {
        if (!is_chosen(settings, check->name))
            continue;
        bench->skipped = false;
        double began = clock_now_seconds();
        bool passed = check->run(bench, err) == STATUS_OK;
        const char *verdict = !passed ? "FAILED" : bench->skipped ? "skipped" : "ok";
        printf("%-8s %-7s %5.1f s  %s\n", check->name, verdict, clock_now_seconds() - began,
               passed ? bench->remark : err->message);
        (void)fflush(stdout);
        ran++;
        failed += !passed;
    }
    if (ran < settings->only.count)
        return error_set(err, STATUS_INVALID, "--only names a check that does not exist");
    if (failed > 0)
        return error_set(err, STATUS_BAD_DATA, "%zu of %zu checks failed", failed, ran);
    return STATUS_OK;
}

/* Each batch starts in ordinary host memory, and the clock stops when the GPU has finished. */
static enum status time_burst(struct backend *backend, const struct examples *examples,
                              double *rate, struct error *err)
{
    size_t size = backend->config.batch_max, batches = examples->count / size;
    if (batches == 0)
        return error_set(err, STATUS_INVALID, "--batch_size is larger than the training set");
    double began = clock_now_seconds();
    for (size_t step = 0; step < BURST_STEPS; step++) {
        struct batch batch = examples_batch(examples, step % batches * size, size);
        if (backend_run(backend, PASS_TRAIN, &batch, err) != STATUS_OK)
            return error_status(err);
    }
    enum status st = backend_read_metrics(backend, &(struct metrics){0}, err);
    *rate = (double)(BURST_STEPS * size) / (clock_now_seconds() - began);
    return st;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static enum status print_rate(const struct settings *settings, const struct bench *bench,
                              struct error *err)
{
    struct backend_config config = {
        .model = &bench->reference,
        .optimizer = {(enum optimizer_kind)settings->optimizer, .learning_rate = 0.001},
        .batch_max = (size_t)settings->batch_size,
    };
    struct device_request request = {DEVICE_CUDA, .deterministic = settings->deterministic};
    struct backend *backend;
    if (device_open(&request, &config, &backend, err) != STATUS_OK)
        return error_status(err);
    double rates[1 + BURSTS]; /* the first warms up */
    enum status st = backend_initialize(backend, 0, err);
    for (size_t i = 0; i < COUNT_OF(rates) && st == STATUS_OK; i++)
        st = time_burst(backend, &bench->training, &rates[i], err);
    backend_destroy(backend);
    if (st != STATUS_OK)
        return st;
    qsort(rates + 1, BURSTS, sizeof(double), compare_doubles);
    printf("%.0f\n", rates[1 + BURSTS / 2]);
    return STATUS_OK;
}

static enum status run(const struct settings *settings, struct bench *bench, struct error *err)
{
    if (settings->generate)
        return examples_generate(settings->data, err);
    int gpus;
    struct shape input = {EXAMPLE_SIDE, EXAMPLE_SIDE, 1};
    if (examples_read(settings->data, "train", &bench->training, err) != STATUS_OK ||
        examples_read(settings->data, "t10k", &bench->test, err) != STATUS_OK ||
        layer_list_parse(settings->layers, input, EXAMPLE_CLASSES, &bench->reference, err) !=
            STATUS_OK ||
        cuda_load(&bench->cuda, err) != STATUS_OK ||
        bench->cuda->count_gpus(&gpus, err) != STATUS_OK)
        return error_status(err);
    return settings->time ? print_rate(settings, bench, err) : run_checks(settings, bench, err);
}

static bool parse(struct settings *settings, int argc, char **argv, int *exit_code)
{
    struct flags *flags =
        flags_create("gpu_check", "--data DIR [FLAGS]", "Checks or times the CUDA back end.");
    flags_string(flags, "data", "DIR", &settings->data, "MNIST's four files, not compressed");
    flags_require(flags);
    flags_bool(flags, "generate", &settings->generate, "write such files, and stop");
    flags_list(flags, "only", "CHECK", &settings->only, "run this check; may be repeated");
    flags_section(flags, "Timing");
    flags_bool(flags, "time", &settings->time, "print examples per second, and check nothing");
    flags_string(flags, "layers", "LIST", &settings->layers, "as for millrace-trainer");
    flags_int(flags, "batch_size", &settings->batch_size, 1, 1 << 20, "examples in a step");
    flags_choice(flags, "optimizer", &settings->optimizer, optimizer_names, "the update rule");
    flags_bool(flags, "deterministic", &settings->deterministic, "as for millrace-trainer");
    bool parsed = flags_parse(flags, argc, argv, exit_code);
    flags_destroy(flags);
    return parsed;
}

int main(int argc, char **argv)
{
    log_init("gpu_check", false);
    static struct settings settings = {.layers = LAYER_LIST_REFERENCE, .batch_size = 64};
    static struct bench bench;
    int exit_code;
    if (!parse(&settings, argc, argv, &exit_code))
        return exit_code;

    struct error err;
    enum status st = run(&settings, &bench, &err);
    if (st != STATUS_OK)
        log_error("%s", err.message);
    examples_free(&bench.test);
    examples_free(&bench.training);
    string_list_free(&settings.only);
    return st == STATUS_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
