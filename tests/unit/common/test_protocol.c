#include <stdlib.h>
#include <string.h>

#include "common/rpc/protocol.h"
#include "tests/support/unit.h"

enum {
    FIRST_RELEASE_SOURCES = 4 /* its workers refuse any other number */
};

static const struct field old_fields[] = {
    {.feature = "x", .source = FIELD_INT64, .elements = 2, .bounded = true, .max = 9},
    {.feature = "x", .source = FIELD_ENCODED},
};

static const struct field new_fields[] = {
    {.feature = "x", .source = FIELD_RECORD},
    {.feature = "x",
     .source = FIELD_STRINGS,
     .elements = 1,
     .default_value = {(const uint8_t *)"", 0}},
    {.feature = "x",
     .source = FIELD_FLOAT,
     .elements = 1,
     .default_value = {(const uint8_t *)"1234", 4}},
    {.feature = "x", .source = FIELD_INT64, .elements = 1, .transform = "one_hot(3)"},
    {.feature = "x", .source = FIELD_INT64, .elements = 1, .varying = true},
    {.feature = "x", .source = FIELD_INT64, .elements = 1, .feature_list = true},
    {.feature = "x",
     .source = FIELD_INT64,
     .elements = 6,
     .guessed = true,
     .rank = 2,
     .shape = {2, 3}},
    {.feature = "x", .source = FIELD_ENCODED, .optional = true},
};

/* Checks that the field arrives as it was, and returns the source that it travels under. */
static uint32_t carry(const struct field *field)
{
    struct error err;
    struct program sent = {.fields = field, .field_count = 1}, received;
    Millrace__Field **messages = protocol_program_messages(&sent);
    uint8_t packed[100];
    size_t size = millrace__field__pack(messages[0], packed);
    Millrace__Field *message = millrace__field__unpack(NULL, size, packed);
    assert_int_equal(protocol_program(&message, 1, &received, &err), STATUS_OK);
    assert_int_equal(program_hash(&received), program_hash(&sent));
    assert_int_equal(!received.fields->transform, !field->transform);
    uint32_t source = message->source;
    free((void *)received.fields);
    millrace__field__free_unpacked(message, NULL);
    free(messages);
    return source;
}

static void the_first_release_takes_only_what_it_knows(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(old_fields); i++)
        assert_int_equal(carry(&old_fields[i]), old_fields[i].source);
    for (size_t i = 0; i < COUNT_OF(new_fields); i++)
        assert_true(carry(&new_fields[i]) > FIRST_RELEASE_SOURCES);
}

static void a_field_of_a_later_release_is_refused_in_plain_words(void **state)
{
    (void)state;
    struct error err;
    struct program program = {.fields = old_fields, .field_count = 1};
    Millrace__Field **messages = protocol_program_messages(&program);
    messages[0]->source += 512;
    assert_int_equal(protocol_program(messages, 1, &program, &err), STATUS_INVALID);
    assert_string_equal(err.message, "feature 'x': unknown source 513"); /* as every release says */
    protocol_explain_refusal(&err);
    assert_non_null(strstr(err.message, "older release"));
    free(messages);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_release_takes_only_what_it_knows),
        cmocka_unit_test(a_field_of_a_later_release_is_refused_in_plain_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
