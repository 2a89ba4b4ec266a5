/* Runs functions of ops for test_ops.py, until its input ends. It first names every op, in a line.
 *
 * A number is 32 bits, and a block is a number of bytes and then those bytes.
 * A request: a GraphDef block, whose last node names the function; the rows, or 0; the
 * number of arguments; and for each, whether it is stacked, the type to store it as, and a
 * TensorProto block. A reply: a status, a message block, the number of results, and a TensorProto
 * block for each. Each request has two replies: one with arguments that others hold too, and one
 * without. */
#include <stdio.h>
#include <string.h>

#include "common/array/budget.h"
#include "common/base/alloc.h"
#include "worker/engine/ops/op_table.h"
#include "worker/tensorflow/graph/graph.h"
#include "worker/tensorflow/graph/tensor_message.h"

enum {
    ARGUMENTS_MAX = 32,
    BUDGET_BYTES = 64 << 20,
};

static struct error err;

static uint32_t read_number(void)
{
    uint32_t number;
    ASSERT(fread(&number, sizeof number, 1, stdin) == 1);
    return number;
}

static struct bytes read_block(void)
{
    struct bytes block = {0};
    size_t size = read_number();
    ASSERT(fread(bytes_extend(&block, size), 1, size, stdin) == size);
    return block;
}

static void write_number(size_t number)
{
    fwrite(&(uint32_t){(uint32_t)number}, sizeof(uint32_t), 1, stdout);
}

static void write_block(const void *data, size_t size)
{
    write_number(size);
    fwrite(data, 1, size, stdout);
}

static struct tensor read_tensor(void)
{
    enum dtype stored = read_number();
    struct bytes block = read_block();
    Tf__Tensor *message = tf__tensor__unpack(NULL, block.size, block.data);
    struct tensor tensor;
    ASSERT(message && tensor_message_read(message, &tensor, &err) == STATUS_OK);
    tf__tensor__free_unpacked(message, NULL);
    bytes_free(&block);
    size_t size = dtype_size(stored);
    for (size_t i = 0; stored != tensor.type && i < tensor_count(&tensor); i++)
        memmove((uint8_t *)tensor.data + i * size, (int64_t *)tensor.data + i, size);
    tensor.stored = stored;
    return tensor;
}

static void reply(enum status st, struct tensor *results, size_t count)
{
    write_number(st);
    write_block(err.message, st == STATUS_OK ? 0 : strlen(err.message));
    write_number(st == STATUS_OK ? count : 0);
    for (size_t i = 0; st == STATUS_OK && i < count; i++) {
        struct bytes block = {0};
        ASSERT(tensor_widen(&results[i], &err) == STATUS_OK);
        tensor_message_append_head(&block, &results[i]);
        tensor_message_append_values(&block, &results[i]);
        write_block(block.data, block.size);
        bytes_free(&block);
        tensor_release(&results[i]);
    }
}

static void run(const struct graph *graph, struct tensor *arguments, const bool *stacked,
                size_t count, size_t rows)
{
    const struct function *outer = graph_main(graph);
    const struct function *function =
        outer->instructions[outer->instruction_count - 1].functions[0];
    struct tensor *results = ALLOC_ARRAY(struct tensor, function->result_count);
    budget_begin(BUDGET_BYTES, "that the driver allows it");
    enum status st = function_run_rows(function, &(struct run_context){0}, arguments, stacked,
                                       count, rows, results, &err);
    budget_end();
    reply(st, results, function->result_count);
    free(results);
}

static void serve_request(void)
{
    struct bytes serialized = read_block();
    size_t rows = read_number(), count = read_number();
    struct tensor arguments[ARGUMENTS_MAX], shares[ARGUMENTS_MAX];
    bool stacked[ARGUMENTS_MAX];
    ASSERT(count <= ARGUMENTS_MAX);
    for (size_t i = 0; i < count; i++) {
        stacked[i] = read_number();
        arguments[i] = read_tensor();
        shares[i] = tensor_share(&arguments[i]);
    }
    struct graph *graph = NULL;
    enum status st = graph_translate(bytes_span(&serialized), &graph, &err);
    for (int pass = 0; pass < 2; pass++) {
        struct tensor *given = pass == 0 ? shares : arguments;
        if (st == STATUS_OK)
            run(graph, given, stacked, count, rows);
        else
            reply(st, NULL, 0);
        tensor_release_all(given, count);
    }
    graph_destroy(graph);
    bytes_free(&serialized);
}

int main(void)
{
    for (const struct op *const *group = op_table; *group; group++)
        for (const struct op *op = *group; op->name; op++)
            if (op->outputs)
                printf("%s ", op->name);
    putchar('\n');
    while (fflush(stdout) == 0 && ungetc(getchar(), stdin) != EOF)
        serve_request();
    return 0;
}
