#include <math.h>

#include "tests/support/test_image.h"
#include "tests/support/unit.h"
#include "worker/engine/image/resize.h"

struct trial {
    struct image from, to;
    struct resize_options options;
};

static uint32_t up_to(struct random *random, uint32_t most)
{
    return 1 + (uint32_t)random_below(random, most);
}

static struct trial trial_of(uint64_t seed)
{
    struct random random = {seed};
    uint32_t channels = up_to(&random, 5), height = up_to(&random, 40), width = up_to(&random, 70);
    enum dtype type = seed % 2 ? DTYPE_UINT8 : TEST_IMAGE_TYPES[random_below(&random, 3)];
    struct trial trial = {.from = test_image_noise(&random, height, width, channels, type),
                          .options.method = (enum resize_method)(seed % 3)};
    uint32_t new_height = up_to(&random, 12), new_width = up_to(&random, 50);
    trial.to =
        test_image_noise(&random, new_height, new_width, channels, seed % 5 ? type : DTYPE_FLOAT32);
    trial.options.flips.left_right = random_below(&random, 2);
    trial.options.flips.up_down = random_below(&random, 2);
    /* Quarters are exact, so the reference rounds to the same nearest pixel. */
    struct resize_area *area = &trial.options.area;
    area->height = (float)up_to(&random, 4 * height) / 4;
    area->width = (float)up_to(&random, 4 * width) / 4;
    area->top =
        (float)random_below(&random, (uint64_t)(4 * ((float)height - area->height)) + 1) / 4;
    area->left = (float)random_below(&random, (uint64_t)(4 * ((float)width - area->width)) + 1) / 4;
    return trial;
}

static void trial_free(struct trial *trial)
{
    free(trial->from.data);
    free(trial->to.data);
}

/* What a source pixel counts for in one of the result, before the weights are made to add up. */
static double weight(enum resize_method method, float start, float extent, uint32_t length,
                     size_t index, size_t source)
{
    float scale = extent / (float)length, centre = start + ((float)index + 0.5F) * scale;
    if (method == RESIZE_NEAREST)
        return (size_t)centre == source;
    double reach = method == RESIZE_ANTIALIASED ? fmax(scale, 1) : 1;
    return fmax(0, reach - fabs((double)source + 0.5 - centre));
}

static double expected_value(const struct trial *trial, size_t y, size_t x, size_t channel)
{
    const struct resize_options *options = &trial->options;
    struct resize_area area = options->area;
    y = options->flips.up_down ? trial->to.height - 1 - y : y;
    x = options->flips.left_right ? trial->to.width - 1 - x : x;
    double sum = 0, total = 0;
    for (size_t row = 0; row < trial->from.height; row++) {
        double down = weight(options->method, area.top, area.height, trial->to.height, y, row);
        for (size_t column = 0; down > 0 && column < trial->from.width; column++) {
            double both =
                down * weight(options->method, area.left, area.width, trial->to.width, x, column);
            sum += both * test_image_value(&trial->from, row, column, channel);
            total += both;
        }
    }
    return sum / total;
}

UNIT_TEST(results_are_the_weighted_means_that_define_them)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct trial trial = trial_of(seed);
        image_resize(&trial.from, &trial.to, &trial.options);
        bool real = trial.to.type == DTYPE_FLOAT32;
        double tolerance = real && trial.from.type != DTYPE_UINT16 ? 0.004 : 1;
        for (size_t y = 0; y < trial.to.height; y++)
            for (size_t x = 0; x < trial.to.width; x++) {
                size_t channel = (x + y) % trial.to.channels;
                double got = test_image_value(&trial.to, y, x, channel);
                double expected = expected_value(&trial, y, x, channel);
                if (!(fabs(got - (real ? expected : round(expected))) <= tolerance))
                    unit_fail("seed %d, (%zu, %zu): %f, not %f", (int)seed, y, x, got, expected);
            }
        trial_free(&trial);
    }
}

UNIT_TEST(every_processor_gives_the_same_bytes)
{
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct trial best = trial_of(seed), plain = trial_of(seed);
        setenv("MILLRACE_CPU", "plain", 1);
        image_resize(&plain.from, &plain.to, &plain.options);
        unsetenv("MILLRACE_CPU");
        image_resize(&best.from, &best.to, &best.options);
        if (!test_image_equal(&best.to, &plain.to))
            unit_fail("seed %d", (int)seed);
        trial_free(&best);
        trial_free(&plain);
    }
}

UNIT_TEST(white_stays_white_and_the_same_size_changes_nothing)
{
    for (uint64_t seed = 1; seed < 300; seed += 2) {
        struct trial trial = trial_of(seed), same = trial_of(seed);
        for (size_t y = 0; y < same.from.height; y++)
            memset(image_row(&same.from, y), 255, image_row_bytes(&same.from));
        image_resize(&same.from, &same.to, &same.options);
        for (size_t y = 0; y < same.to.height; y++)
            for (size_t x = 0; x < same.to.width; x++)
                assert_float_equal(test_image_value(&same.to, y, x, 0), 255, 1e-3);

        image_resize(&trial.from, &same.from,
                     &(struct resize_options){.method = trial.options.method});
        assert_true(test_image_equal(&trial.from, &same.from));
        trial_free(&trial);
        trial_free(&same);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_are_the_weighted_means_that_define_them),
        cmocka_unit_test(every_processor_gives_the_same_bytes),
        cmocka_unit_test(white_stays_white_and_the_same_size_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
