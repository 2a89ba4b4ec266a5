#include <math.h>

#include "common/base/random.h"
#include "common/format/feature_text.h"
#include "common/format/wire.h"
#include "tests/support/unit.h"

#define SPAN(text) ((struct span){(const uint8_t *)(text), sizeof(text) - 1})

UNIT_TEST(fields_are_written_as_protobuf_specifies)
{
    struct bytes message = {0};
    wire_put_varint(&message, 1, 150);
    size_t nested = wire_begin(&message, 16);
    wire_put_string(&message, 2, "hi");
    wire_put_float(&message, 3, 1);
    wire_end(&message, nested);
    wire_put_double(&message, 4, -2);
    wire_put_fixed32(&message, 5, 7);
    struct span expected = SPAN("\x08\x96\x01\x82\x01\x09\x12\x02hi\x1d\0\0\x80\x3f"
                                "\x21\0\0\0\0\0\0\0\xc0\x2d\x07\0\0\0");
    assert_int_equal(message.size, expected.size);
    assert_memory_equal(message.data, expected.data, expected.size);
    bytes_free(&message);
}

UNIT_TEST(nested_content_of_any_length_reads_back)
{
    static const size_t sizes[] = {0, 1, 127, 128, 16383, 16384, 1 << 21};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct bytes message = {0};
        size_t nested = wire_begin(&message, 1);
        memset(bytes_extend(&message, sizes[i]), 0xff, sizes[i]);
        wire_end(&message, nested);
        struct span whole = bytes_span(&message), cut = {message.data, message.size - 1};
        struct wire_field field = {0};
        assert_false(wire_take(&cut, &field));
        assert_true(wire_take(&whole, &field));
        assert_int_equal(field.value.size, sizes[i]);
        assert_int_equal(whole.size, 0);
        bytes_free(&message);
    }
}

UNIT_TEST(malformed_fields_are_refused)
{
    const struct span malformed[] = {
        SPAN(""),         SPAN("\x02\0\0"),   SPAN("\x0e\0\0"),
        SPAN("\x08\x80"), SPAN("\x0d\0\0\0"), SPAN("\x0c"),
        SPAN("\x0b\x14"), SPAN("\x0b\x08\1"), SPAN("\x0a\xff\xff\xff\xff\x0f"),
    };
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        struct span message = malformed[i];
        assert_false(wire_take(&message, &(struct wire_field){0}));
    }
    uint8_t groups[1000];
    memset(groups, 0x0b, sizeof groups);
    assert_false(wire_take(&(struct span){groups, sizeof groups}, &(struct wire_field){0}));
}

UNIT_TEST(values_become_text)
{
    struct bytes line = {0};
    struct error err;
    const struct span features[] = {
        SPAN("\x1a\x0d\x08\x07\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
        SPAN(""),
        SPAN("\x12\x0a\x0a\x08\xcd\xcc\xcc\x3d\0\0\xc0\xff"),
        SPAN("\x0a\x07\x0a\x05x \\\n\xff"),
    };
    for (size_t i = 0; i < COUNT_OF(features); i++)
        assert_ok(feature_text_append(features[i], &line, &err), &err);
    bytes_append(&line, "", 1);
    assert_string_equal(line.data, "7 -9223372036854775808 0.1 nan x\\x20\\x5c\\x0a\\xff");
    assert_fails(feature_text_append(SPAN("\x1a\x03\x0a\x01\x80"), &line, &err), &err,
                 STATUS_BAD_DATA, "not a valid");
    bytes_free(&line);
}

UNIT_TEST(floats_read_back_exactly)
{
    struct random random = {0};
    struct bytes text = {0};
    for (size_t i = 0; i < 20000; i++, text.size = 0) {
        uint32_t bits = (uint32_t)random_next(&random);
        float value;
        memcpy(&value, &bits, sizeof value);
        feature_text_append_float(value, &text);
        bytes_append(&text, "", 1);
        float back = strtof((const char *)text.data, NULL);
        assert_true(isnan(value) ? isnan(back) : back == value);
    }
    bytes_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_written_as_protobuf_specifies),
        cmocka_unit_test(nested_content_of_any_length_reads_back),
        cmocka_unit_test(malformed_fields_are_refused),
        cmocka_unit_test(values_become_text),
        cmocka_unit_test(floats_read_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
