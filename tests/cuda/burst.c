#include "tests/cuda/burst.h"

#include <math.h>

#include "common/base/alloc.h"
#include "trainer/backend/plain/plain.h"

#define TOLERANCE 1e-5

static const struct optimizer optimizer = {.kind = OPTIMIZER_SGD, .learning_rate = 0.1};

struct trial *burst_trial(void)
{
    static const struct trial_spec spec = {
        "conv:3:2,pool:2,conv:4:2,flatten,dense:8", {7, 5, 2}, 3, .batch_max = 8};
    return trial_create(&spec, 1, false);
}

enum status burst_open(const struct trial *trial, const struct cuda_options *options,
                       struct backend **out, struct error *err)
{
    struct backend_config config = {&trial->model, optimizer, .batch_max = trial->batch_max};
    if (millrace_cuda_plugin.create(&config, options, out, err) != STATUS_OK)
        return error_status(err);
    return backend_write(*out, BUFFER_PARAMETERS, trial->parameters, err);
}

enum status burst_queue(const struct trial *trial, struct backend *backend, struct error *err)
{
    static const size_t counts[BURST_STEPS] = {8, 3, 7, 0, 1, 5};
    for (size_t step = 0; step < BURST_STEPS; step++) {
        struct batch batch = trial_batch(trial, trial->batch_max - counts[step], counts[step],
                                         step % 3 ? DTYPE_UINT8 : DTYPE_FLOAT32);
        if (backend_run(backend, PASS_TRAIN, &batch, err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status train(const struct trial *trial, struct backend *backend, float *parameters,
                         struct error *err)
{
    if (burst_queue(trial, backend, err) != STATUS_OK)
        return error_status(err);
    return backend_read(backend, BUFFER_PARAMETERS, parameters, err);
}

enum status burst_check(const struct cuda_options *options, struct error *err)
{
    struct trial *trial = burst_trial();
    size_t count = trial->model.buffer_floats;
    float *expected = ALLOC_ARRAY(float, count), *got = ALLOC_ARRAY(float, count);
    struct backend *plain = NULL, *tested = NULL;
    struct backend_config config = {.optimizer = optimizer};
    ASSERT(trial_open(trial, plain_backend_create, config, &plain, err) == STATUS_OK);
    ASSERT(train(trial, plain, expected, err) == STATUS_OK);

    enum status st = burst_open(trial, options, &tested, err);
    if (st == STATUS_OK)
        st = train(trial, tested, got, err);
    for (size_t i = 0; st == STATUS_OK && i < count; i++)
        if (!(fabsf(got[i] - expected[i]) <= TOLERANCE))
            st = error_set(err, STATUS_BAD_DATA, "parameter %zu differs from plain C: %g, not %g",
                           i, got[i], expected[i]);
    backend_destroy(tested);
    backend_destroy(plain);
    free(got);
    free(expected);
    trial_destroy(trial);
    return st;
}
