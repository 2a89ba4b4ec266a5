/* What the translator and the executor refuse. Ops are checked in tests/tensorflow/test_ops.py. */
#include <stdio.h>

#include "common/array/budget.h"
#include "common/base/alloc.h"
#include "common/format/wire.h"
#include "tests/support/unit.h"
#include "worker/engine/ops/op_table.h"
#include "worker/tensorflow/graph/graph.h"

enum {
    MIB = 1 << 20,
    LINE_BYTES = 200,
};

static struct error err;
static struct bytes message; /* the graph being written */
static struct graph *graph;

static void put_pair(uint32_t number, const char *name, const char *second)
{
    size_t pair = wire_begin(&message, number);
    wire_put_string(&message, 1, name);
    if (second)
        wire_put_string(&message, 2, second);
    wire_end(&message, pair);
}

/* "7" is an int32 scalar, and "7x2x3" fills the shape [2,3] with it. */
static void put_tensor(char *text)
{
    size_t tensor = wire_begin(&message, 8);
    wire_put_varint(&message, 1, DTYPE_INT32);
    wire_put_varint(&message, 7, (uint64_t)strtoll(text, &text, 10));
    size_t shape = wire_begin(&message, 2);
    while (*text == 'x') {
        size_t dimension = wire_begin(&message, 2);
        wire_put_varint(&message, 1, (uint64_t)strtoll(text + 1, &text, 10));
        wire_end(&message, dimension);
    }
    wire_end(&message, shape);
    wire_end(&message, tensor);
}

/* "f" names a function, "value" is a tensor, "Tout" has one type, and any other is an integer. */
static void put_attribute(const char *name, char *text)
{
    size_t attribute = wire_begin(&message, 5);
    wire_put_string(&message, 1, name);
    size_t value = wire_begin(&message, 2);
    if (strcmp(name, "f") == 0)
        put_pair(10, text, NULL);
    else if (strcmp(name, "value") == 0)
        put_tensor(text);
    else if (strcmp(name, "Tout") == 0)
        wire_put_bytes(&message, 1, (uint8_t[]){WIRE_TAG(6, WIRE_VARINT), DTYPE_INT32}, 2);
    else
        wire_put_varint(&message, 3, (uint64_t)strtoll(text, NULL, 10));
    wire_end(&message, value);
    wire_end(&message, attribute);
}

/* "name Op input... attribute=value...", with semicolons between nodes. */
static void put_nodes(uint32_t number, char *text)
{
    for (char *line; (line = strtok_r(text, ";", &text));) {
        size_t node = wire_begin(&message, number);
        wire_put_string(&message, 1, strtok_r(line, " ", &line));
        wire_put_string(&message, 2, strtok_r(line, " ", &line));
        for (char *word; (word = strtok_r(line, " ", &line));) {
            const char *name = strsep(&word, "=");
            if (word)
                put_attribute(name, word);
            else
                wire_put_string(&message, 3, name);
        }
        wire_end(&message, node);
    }
}

static char *line_of(char *line, int length)
{
    assert_in_range(length, 0, LINE_BYTES - 1);
    return line;
}

static char scratch[LINE_BYTES];
#define LINE(...) line_of(scratch, snprintf(scratch, sizeof scratch, __VA_ARGS__))
#define add_nodes(...) put_nodes(1, LINE(__VA_ARGS__))

/* The function "fN" takes "x", and returns its node "y". */
static void add_function(int n, char *nodes)
{
    char *name = alloc_format("f%d", n);
    size_t library = wire_begin(&message, 2), function = wire_begin(&message, 1);
    size_t signature = wire_begin(&message, 1);
    wire_put_string(&message, 1, name);
    put_pair(2, "x", NULL);
    put_pair(3, "result", NULL);
    wire_end(&message, signature);
    put_nodes(3, nodes);
    put_pair(4, "result", "y");
    wire_end(&message, function);
    wire_end(&message, library);
    free(name);
}

static void call_first_function(void)
{
    add_nodes("a Const value=7; b PartitionedCall a f=f0 Tout=; r _Retval b");
}

/* Begins the next message. */
static enum status translate(void)
{
    graph_destroy(graph);
    graph = NULL;
    enum status st = graph_translate(bytes_span(&message), &graph, &err);
    bytes_free(&message);
    return st;
}

/* Sets *first to the result's first value. */
static enum status run_in(struct run_context *context, int64_t *first)
{
    struct tensor result;
    enum status st = function_run(graph_main(graph), context, NULL, 0, &result, &err);
    if (st == STATUS_OK) {
        *first = tensor_integer(&result, 0);
        tensor_release(&result);
    }
    return st;
}

static void assert_gives(int64_t expected)
{
    int64_t first = 0;
    assert_ok(translate(), &err);
    assert_ok(run_in(&(struct run_context){0}, &first), &err);
    assert_int_equal(first, expected);
}

UNIT_TEST(nodes_come_in_any_order_and_dead_ones_do_not_count)
{
    add_nodes("r _Retval c; c Sub a b:0 ^n; dead Unheard nowhere; n NoOp; b Const value=2;"
              "a Const value=7");
    assert_gives(5);
}

UNIT_TEST(a_value_is_not_overwritten_while_it_is_needed)
{
    add_nodes("a Const value=3; b Neg a; same Identity b; c Square same; d Mul c c; e Sub d b;"
              "r _Retval e");
    assert_gives(84);
}

UNIT_TEST(malformed_graphs_are_refused)
{
    static const char *const cases[][2] = {
        {"a Const value=1", "needs one _Retval"},
        {"a Const value=1; r _Retval a; s _Retval a", "needs one _Retval"},
        {"a Neg a; r _Retval a", "cycle, through 'a'"},
        {"a Neg b; b Neg c; c Const ^a value=1; r _Retval a", "cycle"},
        {"a Neg b; r _Retval a", "no node for the input 'b'"},
        {"a Const ^b value=1; r _Retval a", "no node for the input '^b'"},
        {"a Const value=1; a Const value=2; r _Retval a", "two nodes are named 'a'"},
        {"a Const value=1; r _Retval a:1", "no output 'a:1'"},
        {"a Const value=1; r _Retval a:-1", "no output 'a:-1'"},
        {"a Const value=1; r _Retval a:z:0", "no output 'a:z:0'"},
        {"a Const value=1; r _Retval a:z", "no output 'a:z'"},
        {"a Const value=1; r _Retval a:", "no output 'a:'"},
        {"a Const value=1; r _Retval a:4294967296", "no output 'a:4294967296'"},
        {"a Const value=1; b Neg a:1 a:1; r _Retval b", "it cannot have 2 inputs"},
        {"a Const value=1; r _Retval ^a", "no output '^a'"},
        {"a NoOp; r _Retval a", "no output 'a'"},
        {"a Const; r _Retval a", "Const (node 'a'): it has no value"},
        {"a Const value=1x-1; r _Retval a", "[-1] is not a shape"},
        {"a Const value=1; b Sub a; r _Retval b", "Sub (node 'b'): it cannot have 1 inputs"},
        {"a PartitionedCall Tout=; r _Retval a", "it has no f"},
        {"a PartitionedCall f=g Tout=; r _Retval a", "no function 'g'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add_nodes("%s", cases[i][0]);
        assert_fails(translate(), &err, STATUS_INVALID, cases[i][1]);
    }
    call_first_function();
    message.size--;
    assert_fails(translate(), &err, STATUS_INVALID, "malformed");
}

UNIT_TEST(recursion_is_refused)
{
    call_first_function();
    add_function(0, LINE("y PartitionedCall x f=f1 Tout="));
    add_function(1, LINE("y PartitionedCall x f=f0 Tout="));
    assert_fails(translate(), &err, STATUS_INVALID, "'f0' calls itself");
}

static void add_nested_functions(int depth)
{
    call_first_function();
    for (int i = 0; i < depth - 1; i++)
        add_function(i, LINE("y PartitionedCall x f=f%d Tout=", i + 1));
    add_function(depth - 1, LINE("y Neg x"));
}

UNIT_TEST(functions_nest_up_to_the_limit)
{
    add_nested_functions(GRAPH_DEPTH_MAX);
    assert_gives(-7);
    add_nested_functions(GRAPH_DEPTH_MAX + 1);
    assert_fails(translate(), &err, STATUS_LIMIT, "nest at most 32 deep");
}

UNIT_TEST(calls_that_double_at_each_level_are_refused)
{
    call_first_function();
    for (int i = 1; i <= 30; i++)
        add_function(
            i - 1, LINE("w PartitionedCall x f=f%d Tout=; y PartitionedCall w f=f%d Tout=", i, i));
    add_function(30, LINE("y Neg x"));
    assert_fails(translate(), &err, STATUS_LIMIT, "with its calls unfolded");
}

static void add_chain(int nodes)
{
    add_nodes("n0 Const value=7; r _Retval n%d", nodes - 2);
    for (int i = 1; i <= nodes - 2; i++)
        add_nodes("n%d Identity n%d", i, i - 1);
}

UNIT_TEST(a_chain_may_be_as_long_as_the_limit)
{
    add_chain(GRAPH_NODES_MAX);
    assert_gives(7);
    add_chain(GRAPH_NODES_MAX + 1);
    assert_fails(translate(), &err, STATUS_LIMIT, "at most 100000 nodes");
}

/* A node that has `word` so many times between its start and its end. */
static void add_long_node(const char *start, const char *word, int times, const char *end)
{
    struct bytes text = {0};
    bytes_append(&text, start, strlen(start));
    for (int i = 0; i < times; i++)
        bytes_append(&text, word, strlen(word));
    bytes_append(&text, end, strlen(end) + 1);
    put_nodes(1, (char *)text.data);
    bytes_free(&text);
}

/* Were its attributes searched for each use, this would take minutes. */
UNIT_TEST(a_node_may_have_many_attributes_and_many_uses)
{
    add_nodes("a Const value=7x1; p0 NoOp; r _Retval p64");
    add_long_node("u Unpack a", " x=0", 250000, " num=1");
    for (int i = 1; i <= 64; i++)
        add_long_node(LINE("p%d Pack ^p%d", i, i - 1), " u:output:0", OP_INPUTS_MAX, "");
    assert_gives(7);
}

UNIT_TEST(the_budget_counts_a_functions_slots)
{
    int64_t first;
    add_nodes("a Const value=7; n0 NoOp; r _Retval n4");
    for (int i = 1; i <= 4; i++)
        add_long_node(LINE("n%d IdentityN ^n%d T=%d", i, i - 1, OP_INPUTS_MAX), " a", OP_INPUTS_MAX,
                      "");
    assert_gives(7);
    budget_begin(MIB, "that the test allows");
    assert_fails(run_in(&(struct run_context){0}, &first), &err, STATUS_LIMIT, "the 1 MiB");
    budget_end();
}

UNIT_TEST(every_missing_op_is_named_once)
{
    add_nodes("a Zebra; b Zebra a; c Mapping b f=f0; r _Retval c");
    add_function(0, LINE("w Aardvark x; y Neg w"));
    assert_fails(translate(), &err, STATUS_UNSUPPORTED, "uses: Aardvark, Mapping, Zebra.");
}

UNIT_TEST(oversized_things_are_refused)
{
    static const char *const cases[][2] = {
        {"a Const value=1x1000x1000x1000", "past the limit of 2000 MiB"},
        {"a Const value=1x4294967296x4294967296x0", "is too large"},
        {"a Const value=1x1x1x1x1x1x1x1x1x1", "at most 8 dimensions"},
        {"b Const value=1x1; a Unpack b num=4097", "at most 4096 outputs"},
        {"b Const value=1x1; a Unpack b num=-1", "at most 4096 outputs"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add_nodes("%s; r _Retval a", cases[i][0]);
        assert_fails(translate(), &err, STATUS_LIMIT, cases[i][1]);
    }
    const struct span unread = {NULL, (size_t)GRAPH_MB_MAX * MIB + 1};
    assert_fails(graph_translate(unread, &graph, &err), &err, STATUS_LIMIT, "at most 250 MiB");
}

UNIT_TEST(the_budget_counts_what_is_held_at_once)
{
    int64_t first;
    budget_begin(MIB, "that the test allows");
    add_nodes("a Const value=1x300000; r _Retval a");
    assert_fails(translate(), &err, STATUS_LIMIT, "more than the 1 MiB that the test allows");

    const char *start = "n Const value=200000x1; v Const value=3; a Fill n v";
    add_nodes("%s; b Fill n v; c Mul a b; r _Retval c", start);
    assert_ok(translate(), &err);
    assert_fails(run_in(&(struct run_context){0}, &first), &err, STATUS_LIMIT, "Fill (node 'b')");
    /* Arithmetic is done in place, and the failed run gave everything back. */
    add_nodes("%s; b Mul a v; c Neg b; r _Retval c", start);
    assert_gives(-9);
    budget_end();
}

UNIT_TEST(a_run_ends_when_it_is_cancelled_or_late)
{
    int64_t first;
    const atomic_bool yes = true;
    add_nodes("a Const value=1; b Neg a; r _Retval b");
    assert_gives(-1);
    assert_fails(run_in(&(struct run_context){.cancelled = &yes}, &first), &err, STATUS_STOPPED,
                 "has ended");
    assert_fails(run_in(&(struct run_context){.deadline_ms = 1}, &first), &err, STATUS_LIMIT,
                 "too long");
}

/* The executor checks only between ops, and this one may be given a whole batch. */
UNIT_TEST(decoding_ends_before_the_next_image_when_it_is_cancelled)
{
    const atomic_bool yes = true;
    const struct op *op = op_table_find(op_table, "DecodeJpeg");
    void *settings = alloc_zeroed(1, op->settings_size);
    struct tensor images, pixels = {0};
    assert_ok(op->prepare(&(struct node){0}, settings, &err), &err);
    assert_ok(
        tensor_create_strings(&(struct tensor_shape){1, {1}}, &(struct span){0}, &images, &err),
        &err);
    const struct op_call call = {.settings = settings,
                                 .inputs = &images,
                                 .input_count = 1,
                                 .outputs = &pixels,
                                 .output_count = 1,
                                 .stacked = &(bool){true},
                                 .rows = 1,
                                 .context = &(struct run_context){.cancelled = &yes}};
    assert_fails(op->run_rows(&call, &err), &err, STATUS_STOPPED, "has ended");
    tensor_release(&images);
    free(settings);
}

UNIT_TEST(a_call_must_match_its_function)
{
    int64_t first;
    add_nodes("a Const value=1; b PartitionedCall a a f=f0 Tout=; r _Retval b");
    add_function(0, LINE("y Neg x"));
    assert_ok(translate(), &err);
    assert_fails(run_in(&(struct run_context){0}, &first), &err, STATUS_INVALID, "is given 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_come_in_any_order_and_dead_ones_do_not_count),
        cmocka_unit_test(a_value_is_not_overwritten_while_it_is_needed),
        cmocka_unit_test(malformed_graphs_are_refused),
        cmocka_unit_test(recursion_is_refused),
        cmocka_unit_test(functions_nest_up_to_the_limit),
        cmocka_unit_test(calls_that_double_at_each_level_are_refused),
        cmocka_unit_test(a_chain_may_be_as_long_as_the_limit),
        cmocka_unit_test(a_node_may_have_many_attributes_and_many_uses),
        cmocka_unit_test(the_budget_counts_a_functions_slots),
        cmocka_unit_test(every_missing_op_is_named_once),
        cmocka_unit_test(oversized_things_are_refused),
        cmocka_unit_test(the_budget_counts_what_is_held_at_once),
        cmocka_unit_test(a_run_ends_when_it_is_cancelled_or_late),
        cmocka_unit_test(decoding_ends_before_the_next_image_when_it_is_cancelled),
        cmocka_unit_test(a_call_must_match_its_function),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    graph_destroy(graph);
    return failures;
}
