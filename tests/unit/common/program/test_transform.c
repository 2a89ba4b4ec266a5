#include "common/program/transform.h"

#include <stdio.h>

#include "tests/support/unit.h"

static const struct transform_input STRING = {.is_string = true};
static const struct transform_input PIXELS = {.dtype = DTYPE_INT64, .elements = 24};
static const struct transform_input LABEL = {.dtype = DTYPE_INT64, .elements = 1};

static void expect_result(struct transform_input input, const char *text, const char *expected)
{
    struct transform *transform;
    struct error err;
    assert_ok(transform_parse(text, input, &transform, &err), &err);
    const struct transform_output *output = transform_output(transform);
    char found[100];
    int at = sprintf(found, "%s as %s", dtype_name(output->dtype), dtype_name(output->sent_dtype));
    for (uint32_t i = 0; i < output->rank; i++)
        at += sprintf(found + at, " %u", output->shape[i]);
    assert_string_equal(found, expected);
    transform_destroy(transform);
}

static void expect_refusal(struct transform_input input, const char *text, const char *part)
{
    struct transform *transform;
    struct error err;
    assert_fails(transform_parse(text, input, &transform, &err), &err, STATUS_INVALID, part);
}

UNIT_TEST(the_result_is_known_from_the_text)
{
    expect_result(STRING, "decode_image|resize(8,9)", "uint8 as uint8 8 9 3");
    expect_result(STRING, "\r\n decode_png ( 1 , width = 5, height=4,dtype=uint16 )\n| flip()\n",
                  "uint16 as uint16 4 5 1");
    expect_result(STRING,
                  "decode_jpeg(reduce=True) | resize_shorter(9) | center_crop(7, 7) | scale",
                  "float32 as uint8 7 7 3");
    expect_result(STRING, "reshape(4, 6) | resize_shorter(10) | pad(1, 2)",
                  "uint8 as uint8 12 19 1");
    expect_result(PIXELS, "reshape(2, 4, 3) | pad(1, bottom=0) | channels_first | to_float",
                  "float32 as uint8 3 3 6");
    expect_result((struct transform_input){.dtype = DTYPE_INT16, .elements = 4}, "reshape(2, 2)",
                  "float32 as float32 2 2 1");
    expect_result(LABEL, "one_hot(10)", "float32 as uint8 10");
    expect_result(PIXELS, "one_hot(depth=5)", "float32 as uint8 24 5");
}

UNIT_TEST(a_mistake_is_named)
{
    static const char *const cases[][2] = {
        {"", "expected a step's name at the end"},
        {"decode_image |", "expected a step's name at the end"},
        {"decode_image resize(1, 1)", "expected '|' before the next step at \"resize(1, 1)\""},
        {"decode_image(3", "decode_image: expected ',' or ')' at the end"},
        {"decode_image\xe2\x80\x94", "not the byte 0xe2"},
        {"decode", "there is no step 'decode'; the steps are decode_image, "},
        {"decode_image | resize(224)", "resize: width must be given"},
        {"decode_image | resize(0, 1)", "height must be a whole number from 1 to 65536, not 0"},
        {"decode_image | resize(1.5, 1)", "not 1.5"},
        {"decode_image | resize(1e99, 1)", "expected a finite number"},
        {"decode_image | resize(1/0, 1)", "expected a finite number"},
        {"decode_image | resize([1, 2], 1)", "height must be a number"},
        {"decode_image | resize(1, 1, cubic)", "method must be bilinear, nearest or antialias"},
        {"decode_image | resize(1, size=1)", "no argument 'size'; it takes height, width, method"},
        {"decode_image | resize(1, height=1)", "height is given twice"},
        {"decode_image | resize(height=1, 1)", "without a name must come first"},
        {"decode_image | to_float(1)", "too many arguments; it takes none"},
        {"decode_image | random_zoom(1)", "factor must be from 0.01 to 100, not 0"},
        {"decode_image | random_rotate([9, 1])", "must run from low to high"},
        {"decode_image(2)", "channels must be 1, 3 or 4"},
        {"decode_image(height=2)", "both a height and a width"},
        {"decode_image", "a batch needs images of one size"},
        {"decode_image | resize_shorter(9) | pad(1)", "a batch needs images of one size"},
        {"resize(1, 1)", "resize: it needs an image, so begin with decode_image"},
        {"decode_image | decode_png", "decode_png: it must be the first step"},
        {"decode_image | scale | resize(1, 1)", "resize: it must come before scale"},
        {"decode_image | one_hot(3)", "one_hot: it must be the only step"},
        {"one_hot(3)", "it needs whole numbers"},
        {"reshape(4, 4) | crop(1, 0, 4, 4)", "the image is 4 x 4, and must be at least 5 x 4"},
        {"reshape(4, 4) | random_crop(7, 7, padding=1)", "must be at least 5 x 5"},
        {"reshape(4, 4) | pad(1, value=256)", "from 0 to 255 for uint8"},
        {"reshape(4, 4, 3) | normalize([1, 2], 1)", "one for each of the 3 channels"},
        {"reshape(4, 4) | normalize(0, 0)", "std must not be 0"},
        {"reshape(4, 4, dtype=float32) | invert", "invert: it needs an image of uint8 or uint16"},
        {"reshape(4, 4) | scale(0)", "divisor must not be 0"},
        {"decode_image | resize(65536, 65536) | resize(1, 1)", "at most 256 MiB"},
        {"decode_image | resize(8000, 8000) | to_float", "at most 256 MiB"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(STRING, cases[i][0], cases[i][1]);
    expect_refusal(PIXELS, "decode_image", "for numbers, begin with reshape");
    expect_refusal(PIXELS, "reshape(5, 5)", "the feature has 24 values, not 5 x 5 x 1");
}

UNIT_TEST(the_text_and_the_steps_have_limits)
{
    char text[TRANSFORM_TEXT_BYTES_MAX + 2] = "reshape(1, 1)", *end = strchr(text, '\0');
    for (int steps = 1; steps < TRANSFORM_STEPS_MAX; steps++)
        end = stpcpy(end, "|flip");
    memset(end, ' ', (size_t)(text + TRANSFORM_TEXT_BYTES_MAX - end));
    expect_result(LABEL, text, "uint8 as uint8 1 1 1");
    text[TRANSFORM_TEXT_BYTES_MAX] = ' ';
    expect_refusal(LABEL, text, "at most 4096 bytes");
    stpcpy(end, "|flip");
    expect_refusal(LABEL, text, "at most 32 steps");
}

UNIT_TEST(finishing_is_plain_float_arithmetic_in_either_layout)
{
    static const float mean[] = {0.5F, 0.25F, 0.1F};
    for (int trial = 0; trial < 4; trial++) {
        bool planes = trial & 1, wide = trial & 2;
        char text[200];
        sprintf(text, "reshape(2, 4, 3, %s) | scale(127.5, -1) | normalize([.5, 1/4, 0.1], 0.3) %s",
                wide ? "uint16" : "uint8", planes ? "| channels_first" : "");
        struct transform *transform;
        struct error err;
        assert_ok(transform_parse(text, PIXELS, &transform, &err), &err);
        uint8_t row[1 + 2 * 24] = {0};
        for (size_t i = 0; i < 24; i++)
            row[1 + (wide ? 2 * i : i)] = (uint8_t)(11 * i);
        float out[24];
        transform_finish(transform, out, row + 1);
        for (int i = 0; i < 24; i++)
            assert_true(out[i] ==
                        ((float)(11 * i) / 127.5F - 1 - mean[planes ? i / 8 : i % 3]) / 0.3F);
        transform_destroy(transform);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_result_is_known_from_the_text),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(the_text_and_the_steps_have_limits),
        cmocka_unit_test(finishing_is_plain_float_arithmetic_in_either_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
