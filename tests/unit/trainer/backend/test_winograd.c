#include <math.h>

#include "common/base/alloc.h"
#include "common/base/random.h"
#include "tests/support/unit.h"
#include "trainer/backend/cpu/winograd.h"
#include "trainer/backend/plain/plain_layers.h"

/* Of the largest value in the array. */
#define TOLERANCE 1e-5F

struct geometry {
    size_t examples;
    struct shape input;
    size_t units;
    struct padding padding;
};

/* Whole and ragged tiles and vectors, each padding, and blocks that end inside an example. */
static const struct geometry geometries[] = {
    {3, {8, 8, 16}, 32, {1, 1, 1, 1}}, {2, {15, 13, 19}, 17, {0}},
    {7, {9, 14, 5}, 23, {2, 2, 2, 2}}, {1, {3, 3, 70}, 81, {0}},
    {2, {1, 1, 33}, 3, {1, 1, 1, 1}},  {2, {6, 7, 48}, 16, {0, 2, 2, 0}},
    {1, {5, 4, 1}, 1, {1, 9, 0, 7}},   {0, {8, 8, 16}, 16, {1, 1, 1, 1}},
    {9, {16, 16, 8}, 8, {1, 1, 1, 1}},
};

static struct layer convolution(const struct geometry *geometry)
{
    static struct model model;
    model = (struct model){.input = geometry->input};
    struct layer layer = {LAYER_CONV, .units = geometry->units, .window_height = 3,
                          .window_width = 3, .padding = geometry->padding};
    struct error err;
    assert_ok(model_add(&model, layer, &err), &err);
    return model.layers[0];
}

/* Exactly as long as asked, so that the sanitizer sees any step outside. */
static float *noise(size_t count, uint64_t seed)
{
    struct random random = {seed};
    float *values = ALLOC_ARRAY(float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_below(&random, 2001) / 1000 - 1;
    return values;
}

/* What is not written before it is read then spoils the result. */
static float *poison(size_t count)
{
    float *values = ALLOC_ARRAY(float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
    return values;
}

static void assert_close(const char *what, size_t count, const float *got, const float *expected)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - expected[i]) <= TOLERANCE * largest))
            fail_msg("%s %zu of %zu is %g, not %g", what, i, count, got[i], expected[i]);
}

/* Random inputs, and what plain C makes of them. */
struct reference {
    struct layer layer;
    size_t examples, x_count, y_count;
    float *parameters, *x, *dy;
    float *y, *dx, *gradients;
};

static struct reference reference_create(const struct geometry *geometry)
{
    struct reference r = {.layer = convolution(geometry), .examples = geometry->examples};
    size_t weights = r.layer.bias.first + r.layer.bias.count;
    r.x_count = r.examples * shape_size(r.layer.input);
    r.y_count = r.examples * shape_size(r.layer.output);
    r.parameters = noise(weights, 1), r.x = noise(r.x_count, 2), r.dy = noise(r.y_count, 3);
    r.y = ALLOC_ARRAY(float, r.y_count), r.dx = ALLOC_ARRAY(float, r.x_count);
    r.gradients = ALLOC_ARRAY(float, weights);
    struct plain_job job = {.layer = &r.layer,
                            .batch = &(struct batch){.count = r.examples},
                            .parameters = r.parameters,
                            .gradients = r.gradients,
                            .x = {r.x},
                            .dx = {r.dx},
                            .y = r.y,
                            .dy = r.dy};
    plain_conv_forward(&job);
    plain_conv_backward(&job);
    return r;
}

static void reference_free(struct reference *r)
{
    float *arrays[] = {r->parameters, r->x, r->dy, r->y, r->dx, r->gradients};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

static void check_forward(struct winograd job, const struct reference *r)
{
    const float *bias = r->parameters + r->layer.bias.first;
    job.y = poison(r->y_count);
    winograd_forward(&job, bias, false);
    assert_close("output", r->y_count, job.y, r->y);

    float *expected = poison(r->y_count);
    for (size_t i = 0; i < r->y_count; i++)
        expected[i] = fmaxf(0, r->y[i] - bias[i % r->layer.units]);
    winograd_forward(&job, NULL, true);
    assert_close("rectified output", r->y_count, job.y, expected);

    if (job.examples > 1) {
        size_t skipped = job.y_stride;
        free(expected);
        expected = alloc_copy(job.y, r->y_count * sizeof(float));
        job.examples--, job.x += job.x_stride;
        winograd_forward(&job, NULL, true);
        assert_memory_equal(job.y, expected + skipped, (r->y_count - skipped) * sizeof(float));
    }
    free(expected);
    free(job.y);
}

static void check_backward(struct winograd job, const struct reference *r, bool of_kernel,
                           bool of_input)
{
    struct range kernel = r->layer.kernel, bias = r->layer.bias;
    job.x = alloc_copy(r->x, r->x_count * sizeof(float));
    struct winograd_gradients wanted = {
        .kernel = of_kernel ? poison(kernel.count) : NULL,
        .bias = of_kernel ? poison(bias.count) : NULL,
        .input = of_input ? job.x : NULL,
        .input_stride = job.x_stride,
    };
    winograd_backward(&job, &wanted);
    assert_close("input", r->x_count, job.x, of_input ? r->dx : r->x);
    if (of_kernel) {
        assert_close("kernel gradient", kernel.count, wanted.kernel, r->gradients + kernel.first);
        assert_close("bias gradient", bias.count, wanted.bias, r->gradients + bias.first);
    }
    free(wanted.kernel);
    free(wanted.bias);
    free(job.x);
}

static void check_gated_sum(const struct winograd *job, const struct reference *r)
{
    size_t size = job->x_stride, stride = size + 5, count = r->examples * stride;
    float *sums = noise(count, 4), *expected = noise(count, 4);
    for (size_t i = 0; i < r->x_count; i++)
        expected[i / size * stride + i % size] += r->x[i] > 0 ? r->dx[i] : 0;
    winograd_backward(job,
                      &(struct winograd_gradients){
                          .input = sums, .input_stride = stride, .gate = true, .accumulate = true});
    assert_close("gated sum", count, sums, expected);
    free(expected);
    free(sums);
}

static void check_geometry(const struct kernels *kernels, const struct geometry *geometry)
{
    struct reference r = reference_create(geometry);
    float *prepared = poison(winograd_prepared_floats(&r.layer));
    for (size_t part = 0; part < 3; part++)
        winograd_prepare(kernels, &r.layer, r.parameters + r.layer.kernel.first, part, 3, prepared);
    struct winograd job = {
        .kernels = kernels,
        .layer = &r.layer,
        .prepared = prepared,
        .scratch = poison(winograd_scratch_floats(&r.layer)),
        .examples = r.examples,
        .x = r.x,
        .y = r.dy,
        .x_stride = shape_size(r.layer.input),
        .y_stride = shape_size(r.layer.output),
    };
    check_forward(job, &r);
    check_backward(job, &r, true, true);
    check_backward(job, &r, true, false);
    check_backward(job, &r, false, true);
    check_gated_sum(&job, &r);
    free(job.scratch);
    free(prepared);
    reference_free(&r);
}

static void check_level(enum cpu_level level)
{
    if (cpu_level() < level)
        skip();
    const struct kernels *kernels = &kernels_portable;
#ifdef __x86_64__
    if (level != CPU_PLAIN)
        kernels = level == CPU_AVX512 ? &kernels_avx512 : &kernels_avx2;
#endif
    for (size_t i = 0; i < COUNT_OF(geometries); i++)
        check_geometry(kernels, &geometries[i]);
}

UNIT_TEST(portable_kernels_match_plain_c)
{
    check_level(CPU_PLAIN);
}

UNIT_TEST(avx2_kernels_match_plain_c)
{
    check_level(CPU_AVX2);
}

UNIT_TEST(avx512_kernels_match_plain_c)
{
    check_level(CPU_AVX512);
}

UNIT_TEST(it_suits_only_what_it_can_run_and_speed_up)
{
    const struct layer good = convolution(&(struct geometry){1, {16, 16, 32}, 64, {1, 1, 1, 1}});
    assert_true(winograd_suits(&good));
    struct layer bad[] = {good, good, good, good, good, good, good};
    bad[0].kind = LAYER_DEPTHWISE;
    bad[1].window_width = 5;
    bad[2].stride_height = 2;
    bad[3].padding.left = 3;
    bad[4].input.channels = 3;
    bad[5].units = 4096;
    bad[6].output.height = 1;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(winograd_suits(&bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(portable_kernels_match_plain_c),
        cmocka_unit_test(avx2_kernels_match_plain_c),
        cmocka_unit_test(avx512_kernels_match_plain_c),
        cmocka_unit_test(it_suits_only_what_it_can_run_and_speed_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
