/* Prints the rows of the table of ops in docs/tensorflow.md. */
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/string_list.h"
#include "worker/engine/ops/op_table.h"
#include "worker/tensorflow/graph/all_ops.h"

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void print_row(const char *title, const struct op *const *groups)
{
    struct string_list names = {0};
    for (; *groups; groups++)
        for (const struct op *op = *groups; op->name; op++)
            string_list_adopt(&names, alloc_string(op->name));
    ASSERT(names.count > 0);
    qsort(names.items, names.count, sizeof *names.items, compare_names);
    printf("| %s |", title);
    for (size_t i = 0; i < names.count; i++)
        printf(" `%s`%s", names.items[i], i + 1 < names.count ? "," : " |\n");
    string_list_free(&names);
}

int main(void)
{
    print_row("Datasets and calls", graph_op_table);
    print_row("Tensors", op_table);
    return EXIT_SUCCESS;
}
