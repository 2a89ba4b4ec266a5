#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/flags.h"
#include "common/daemon/access_names.h"
#include "tests/support/unit.h"

enum {
    GOES_ON = -1,
    ARGUMENTS_MAX = 16,
    OUTPUT_BYTES = 4096
};

struct program {
    struct flags *flags;
    bool json;
    int64_t batch_size, steps;
    double rate;
    const char *name;
    int shuffle;
    struct string_list roots, operands;
    char *line;
    char output[OUTPUT_BYTES];
};

static void declare(struct program *program)
{
    static const char *const shuffles[] = {"window", "none", NULL};
    struct flags *flags = flags_create("demo", "[FLAGS]", "Shows flags.");
    *program = (struct program){.flags = flags, .batch_size = 64, .rate = 0.5};
    flags_bool(flags, "json", &program->json, "write JSON");
    flags_int(flags, "batch_size", &program->batch_size, -5, INT64_MAX, "records");
    flags_int(flags, "steps", &program->steps, 1, 9, "at most");
    flags_double(flags, "rate", &program->rate, 0, 1, "how fast");
    flags_section(flags, "Data");
    flags_choice(flags, "shuffle", &program->shuffle, shuffles, "the order");
    flags_list(flags, "root", "DIR", &program->roots, "a folder");
    flags_string(flags, "name", "TEXT", &program->name, "a name");
    flags_operands(flags, "DATA", &program->operands, 0, 2);
}

static void destroy(struct program *program)
{
    flags_destroy(program->flags);
    string_list_free(&program->roots);
    string_list_free(&program->operands);
    free(program->line);
}

/* Keeps what is written to `stream`. Returns the exit code, or GOES_ON. */
static int parse(struct program *program, FILE *stream, const char *line)
{
    char *argv[ARGUMENTS_MAX] = {NULL}, *rest = program->line = alloc_format("demo %s", line);
    int argc = 0, exit_code = GOES_ON;
    while (rest)
        argv[argc++] = strsep(&rest, " ");
    fflush(stream);
    int original = dup(fileno(stream)), capture = memfd_create("output", 0);
    dup2(capture, fileno(stream));
    bool goes_on = flags_parse(program->flags, argc, argv, &exit_code);
    fflush(stream);
    dup2(original, fileno(stream));
    assert_true(pread(capture, program->output, OUTPUT_BYTES - 1, 0) >= 0);
    close(capture);
    close(original);
    assert_int_equal(goes_on, exit_code == GOES_ON);
    return exit_code;
}

UNIT_TEST(every_spelling_sets_its_variable)
{
    struct program program;
    declare(&program);
    assert_int_equal(parse(&program, stderr,
                           "--batch-size -3 --rate=1e-3 --shuffle NONE --name=a=b --json x -- --y"),
                     GOES_ON);
    assert_true(program.batch_size == -3 && program.rate == 1e-3 && program.shuffle == 1);
    assert_true(program.json);
    assert_string_equal(program.name, "a=b");
    assert_int_equal(program.operands.count, 2);
    assert_string_equal(program.operands.items[0], "x");
    assert_string_equal(program.operands.items[1], "--y");
    assert_true(flags_given(program.flags, "batch_size"));
    assert_false(flags_given(program.flags, "steps"));
    destroy(&program);
}

UNIT_TEST(the_last_value_counts_but_all_are_listed_and_forwarded)
{
    struct program program;
    struct string_list forwarded = {0};
    declare(&program);
    assert_int_equal(parse(&program, stderr, "--json=1 --json False --root a --root=b"), GOES_ON);
    assert_false(program.json);
    assert_int_equal(program.roots.count, 2);
    flags_forward(program.flags, "root", &forwarded);
    flags_forward(program.flags, "steps", &forwarded);
    assert_int_equal(forwarded.count, 2);
    assert_string_equal(forwarded.items[0], "--root=a");
    assert_string_equal(forwarded.items[1], "--root=b");
    string_list_free(&forwarded);
    destroy(&program);
}

UNIT_TEST(an_alias_is_its_flag_and_is_forwarded_once)
{
    struct program program;
    struct string_list forwarded = {0};
    declare(&program);
    flags_alias(program.flags, "batch", "batch_size");
    assert_int_equal(parse(&program, stderr, "x --batch 7"), GOES_ON);
    assert_true(program.batch_size == 7 && flags_given(program.flags, "batch_size"));
    flags_forward_all(program.flags, &forwarded);
    assert_int_equal(forwarded.count, 3);
    assert_string_equal(forwarded.items[0], "--batch_size=7");
    assert_string_equal(forwarded.items[1], "--");
    assert_string_equal(forwarded.items[2], "x");
    string_list_free(&forwarded);
    destroy(&program);
}

UNIT_TEST(wrong_usage_is_explained)
{
    static const char *const cases[][2] = {
        {"--batch 1", "unknown flag --batch (see 'demo --help')"},
        {"--steps", "--steps needs a value"},
        {"--steps --json", "--steps needs a value"},
        {"--steps 0", "--steps takes a whole number from 1 to 9, not '0'"},
        {"--steps 10", "not '10'"},
        {"--steps 3x", "not '3x'"},
        {"--batch_size=", "not ''"},
        {"--batch_size 9223372036854775808", "not '9223372036854775808'"},
        {"--rate nan", "--rate takes a number from 0 to 1, not 'nan'"},
        {"--json=maybe", "true or false"},
        {"--shuffle all", "one of window|none"},
        {"--name=", "--name takes TEXT"},
        {"a b c/d", "unexpected argument 'c/d'; quote a pattern"},
        {"--json", "--name is required"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program program;
        declare(&program);
        flags_require(program.flags);
        assert_int_equal(parse(&program, stderr, cases[i][0]), EXIT_USAGE);
        assert_contains(program.output, cases[i][1]);
        destroy(&program);
    }
}

UNIT_TEST(unknown_arguments_may_be_tolerated)
{
    struct program program;
    declare(&program);
    flags_tolerate_unknown(program.flags, access_name_meant);
    assert_int_equal(parse(&program, stderr, "--other 5 --bare --steps 2"), GOES_ON);
    assert_contains(program.output, "ignoring unknown argument --other");
    assert_contains(program.output, "ignoring unknown argument --bare");
    assert_true(program.steps == 2 && program.operands.count == 0);
    destroy(&program);
}

UNIT_TEST(help_wins_over_mistakes_and_shows_the_real_defaults)
{
    struct program program;
    declare(&program);
    flags_require(program.flags);
    assert_int_equal(parse(&program, stdout, "--wrong --batch_size 1 -h"), EXIT_SUCCESS);
    assert_contains(program.output, "Usage: demo [FLAGS]\n\nShows flags.\n");
    assert_contains(program.output, "records (default 64)\n");
    assert_contains(program.output, "at most\n");
    assert_contains(program.output, "\nData:\n  --shuffle window|none");
    assert_contains(program.output, "a name (required)\n");
    destroy(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_sets_its_variable),
        cmocka_unit_test(the_last_value_counts_but_all_are_listed_and_forwarded),
        cmocka_unit_test(an_alias_is_its_flag_and_is_forwarded_once),
        cmocka_unit_test(wrong_usage_is_explained),
        cmocka_unit_test(unknown_arguments_may_be_tolerated),
        cmocka_unit_test(help_wins_over_mistakes_and_shows_the_real_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
