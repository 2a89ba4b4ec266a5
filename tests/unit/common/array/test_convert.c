#include <math.h>

#include "common/array/convert.h"
#include "common/base/random.h"
#include "tests/support/unit.h"

UNIT_TEST(pixels_are_divided_exactly_whatever_the_divisor)
{
    enum {
        COUNT = 259
    };
    uint8_t pixels[COUNT + 1];
    for (int i = 0; i <= COUNT; i++)
        pixels[i] = (uint8_t)i;
    const float usual[] = {255, 1, 256, 127.5F, 3, -2, 1e-38F, 3e38F, 0x1.fffffep0F};
    struct random random = {1};
    for (size_t trial = 0; trial < 2000; trial++) {
        float divisor =
            trial < COUNT_OF(usual) ? usual[trial] : 0.001F + 999 * random_float(&random);
        float got[COUNT], expected[COUNT];
        for (int i = 0; i < COUNT; i++)
            expected[i] = (float)pixels[i + 1] / divisor;
        struct converter converter = converter_make(DTYPE_FLOAT32, divisor);
        assert_true(converter_run(&converter, got, pixels + 1, DTYPE_UINT8, COUNT));
        assert_memory_equal(got, expected, sizeof got);
    }
}

static bool convert(enum dtype to, void *out, enum dtype from, const void *in, size_t count)
{
    struct converter converter = converter_make(to, 1);
    return converter_run(&converter, out, in, from, count);
}

UNIT_TEST(small_values_survive_every_pair_of_types)
{
    enum {
        COUNT = 700
    };
    const enum dtype all[] = {DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT32, DTYPE_UINT8,
                              DTYPE_INT16,   DTYPE_INT8,    DTYPE_INT64, DTYPE_UINT16};
    int64_t values[COUNT], first[COUNT], second[COUNT], back[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i % 127;
    for (size_t pair = 0; pair < COUNT_OF(all) * COUNT_OF(all); pair++) {
        enum dtype a = all[pair / COUNT_OF(all)], b = all[pair % COUNT_OF(all)];
        assert_true(convert(a, first, DTYPE_INT64, values, COUNT));
        assert_true(convert(b, second, a, first, COUNT));
        assert_true(convert(DTYPE_INT64, back, b, second, COUNT));
        assert_memory_equal(back, values, sizeof values);
    }
}

UNIT_TEST(signs_are_kept_and_what_does_not_fit_is_refused)
{
    int64_t out;
    assert_true(convert(DTYPE_INT64, &out, DTYPE_INT8, &(int8_t){-5}, 1));
    assert_int_equal(out, -5);
    assert_true(convert(DTYPE_INT64, &out, DTYPE_UINT16, &(uint16_t){65535}, 1));
    assert_int_equal(out, 65535);
    assert_false(convert(DTYPE_UINT8, &out, DTYPE_INT16, &(int16_t){-1}, 1));
    assert_false(convert(DTYPE_INT32, &out, DTYPE_INT64, &(int64_t){1LL << 31}, 1));
    const float reals[] = {0.5F, NAN, INFINITY, 1e30F};
    for (size_t i = 0; i < COUNT_OF(reals); i++)
        assert_false(convert(DTYPE_INT64, &out, DTYPE_FLOAT32, &reals[i], 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pixels_are_divided_exactly_whatever_the_divisor),
        cmocka_unit_test(small_values_survive_every_pair_of_types),
        cmocka_unit_test(signs_are_kept_and_what_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
