/* Times the tuned CPU back end on batches from memory, and this machine's peak FMA rate. */
#include <pthread.h>
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/cpu.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/keras/keras.h"
#include "trainer/model/layer_list.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    CLASSES = 10,
    BATCHES = 16,
    CHAINS = 12, /* enough independent sums to hide any core's FMA latency */
    PEAK_STEPS = 100000,
    PEAK_TRIES = 200,
};

struct settings {
    const char *layers, *model;
    int optimizer;
    int64_t side, channels, batch_size, threads;
    double seconds;
};

#ifdef __x86_64__
#define FMA_LOOP(type, fma)                                                                        \
    type sums[CHAINS] = {0}, factor = {0};                                                         \
    for (int step = 0; step < PEAK_STEPS; step++) {                                                \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)                                  \
        {                                                                                          \
            sums[i] = fma(factor, factor, sums[i]);                                                \
            __asm__ volatile("" : "+v"(sums[i]), "+v"(factor));                                    \
        }                                                                                          \
    }                                                                                              \
    return 2.0 * PEAK_STEPS * CHAINS * sizeof(type) / sizeof(float)

__attribute__((target("avx512f"))) static double fma_loop_avx512(void)
{
    FMA_LOOP(__m512, _mm512_fmadd_ps);
}

__attribute__((target("avx2,fma"))) static double fma_loop_avx2(void)
{
    FMA_LOOP(__m256, _mm256_fmadd_ps);
}
#endif

/* Returns the operations done: none, on a processor without either instruction set. */
static double fma_loop(enum cpu_level level)
{
#ifdef __x86_64__
    if (level != CPU_PLAIN)
        return level == CPU_AVX512 ? fma_loop_avx512() : fma_loop_avx2();
#endif
    (void)level;
    return 0;
}

/* The best of many short tries, which leaves out those that were interrupted. */
static void *measure_core(void *result)
{
    double *best = result;
    enum cpu_level level = cpu_level();
    for (int i = 0; i < PEAK_TRIES; i++) {
        double started = clock_now_seconds(), flops = fma_loop(level);
        double rate = flops / (clock_now_seconds() - started);
        *best = rate > *best ? rate : *best;
    }
    return NULL;
}

static double measure_peak(size_t threads)
{
    pthread_t *running = ALLOC_ARRAY(pthread_t, threads);
    double *rates = ALLOC_ARRAY(double, threads), total = 0;
    for (size_t i = 0; i < threads; i++)
        ASSERT(pthread_create(&running[i], NULL, measure_core, &rates[i]) == 0);
    for (size_t i = 0; i < threads; i++) {
        pthread_join(running[i], NULL);
        total += rates[i];
    }
    free(rates);
    free(running);
    return total;
}

struct rates {
    double mean, best_step;
};

static enum status measure_steps(struct backend *backend, double seconds, struct rates *rates,
                                 struct error *err)
{
    size_t count = backend->config.batch_max, size = shape_size(backend->config.model->input);
    uint8_t *images = alloc_aligned(BATCHES * count, size);
    int32_t *labels = ALLOC_ARRAY(int32_t, BATCHES * count);
    uint64_t *keys = ALLOC_ARRAY(uint64_t, BATCHES * count);
    struct random random = {1};
    for (size_t i = 0; i < BATCHES * count * size; i++)
        images[i] = (uint8_t)random_next(&random);
    for (size_t i = 0; i < BATCHES * count; i++) {
        labels[i] = (int32_t)random_below(&random, model_classes(backend->config.model));
        keys[i] = i;
    }

    enum status st = backend_initialize(backend, 0, err);
    double started = clock_now_seconds(), now = started;
    for (size_t step = 0; st == STATUS_OK && now - started < seconds; step++) {
        size_t first = step % BATCHES * count;
        struct batch batch = {count,
                              count,
                              DTYPE_UINT8,
                              255,
                              images + first * size,
                              .labels = labels + first,
                              .keys = keys + first};
        st = backend_run(backend, PASS_TRAIN, &batch, err);
        double before = now;
        now = clock_now_seconds();
        rates->mean = (double)((step + 1) * count) / (now - started);
        if ((double)count / (now - before) > rates->best_step)
            rates->best_step = (double)count / (now - before);
    }
    free(keys);
    free(labels);
    free(images);
    return st;
}

static enum status build_model(const struct settings *settings, struct model *model,
                               struct error *err)
{
    if (!settings->model) {
        size_t side = (size_t)settings->side;
        struct shape input = {side, side, (size_t)settings->channels};
        return layer_list_parse(settings->layers, input, CLASSES, model, err);
    }
    char *architecture;
    bool has_weights;
    if (keras_read_architecture(settings->model, &architecture, &has_weights, err) != STATUS_OK)
        return error_status(err);
    enum status st = keras_build_model(architecture, KERAS_OWN_LOSS, model, err);
    free(architecture);
    return st;
}

static enum status run(const struct settings *settings, struct error *err)
{
    static struct model model;
    struct backend_config config = {
        .model = &model,
        .optimizer = {(enum optimizer_kind)settings->optimizer, .learning_rate = 0.001},
        .batch_max = (size_t)settings->batch_size,
        .threads = (size_t)settings->threads,
    };
    struct backend *backend;
    if (build_model(settings, &model, err) != STATUS_OK ||
        cpu_backend_create(&config, &backend, err) != STATUS_OK)
        return error_status(err);

    struct rates rates = {0};
    enum status st = measure_steps(backend, settings->seconds, &rates, err);
    if (st == STATUS_OK)
        printf("{\"examples_per_second\": %.0f, \"best_step_examples_per_second\": %.0f, "
               "\"flops_per_example\": %.0f, \"peak_flops\": %.0f, \"parameters\": %zu, "
               "\"device\": \"%s\"}\n",
               rates.mean, rates.best_step, cpu_backend_flops(backend),
               measure_peak(config.threads), model.parameter_count, backend->description);
    backend_destroy(backend);
    return st;
}

int main(int argc, char **argv)
{
    log_init("bench_train", false);
    struct settings settings = {LAYER_LIST_REFERENCE, NULL, OPTIMIZER_SGD, 28, 1, 64,
                                cpu_count(),          1};
    struct flags *flags = flags_create("bench_train", "[OPTIONS]",
                                       "Times training from memory, and the FMA peak, as JSON.");
    flags_string(flags, "layers", "LIST", &settings.layers, "as for millrace-trainer");
    flags_string(flags, "model", "FILE", &settings.model, "a Keras classifier, in place of those");
    flags_choice(flags, "optimizer", &settings.optimizer, optimizer_names, "the update rule");
    flags_int(flags, "side", &settings.side, 1, 4096, "the images' height and width");
    flags_int(flags, "channels", &settings.channels, 1, 4096, "the images' channels");
    flags_int(flags, "batch_size", &settings.batch_size, 1, 65536, "examples in a step");
    flags_int(flags, "threads", &settings.threads, 1, 1024, "threads");
    flags_double(flags, "seconds", &settings.seconds, 0.001, 3600, "how long to train");
    int exit_code = EXIT_SUCCESS;
    struct error err;
    if (flags_parse(flags, argc, argv, &exit_code) && run(&settings, &err) != STATUS_OK) {
        log_error("%s", err.message);
        exit_code = EXIT_FAILURE;
    }
    flags_destroy(flags);
    return exit_code;
}
