#include "dispatcher/tf/vetting.h"

#include <limits.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/graph/dataset.h"
#include "common/graph/graph.h"
#include "common/tensor/budget.h"

enum {
    BUILDING_MS_MAX = 30000,
    BUILDING_MB_MAX = 2048,
};

static bool lists_files(const struct dataset *dataset)
{
    return (dataset->kind == DATASET_SLICES && dataset->as.names_files) ||
           dataset->kind == DATASET_RECORDS || dataset->kind == DATASET_LINES ||
           dataset->kind == DATASET_FIXED_RECORDS;
}

// NOLINTNEXTLINE(misc-no-recursion): to DATASET_SIZE_MAX
static enum status check_files(const struct dataset *dataset, const struct data_roots *roots,
                               const struct run_context *context, struct string_list *files,
                               struct error *err)
{
    enum status st = STATUS_OK;
    size_t count = lists_files(dataset) ? tensor_count(dataset->tensors) : 0;
    for (size_t i = 0; i < count && st == STATUS_OK; i++) {
        struct span name = ((const struct span *)dataset->tensors->data)[i];
        char *path =
            alloc_format("%.*s", name.size < PATH_MAX ? (int)name.size : PATH_MAX, name.data);
        st = run_context_check(context, err);
        if (st == STATUS_OK)
            st = data_roots_check(roots, path, err);
        string_list_adopt(files, path);
    }
    for (size_t i = 0; i < dataset->input_count && st == STATUS_OK; i++)
        st = check_files(dataset->inputs[i], roots, context, files, err);
    return st;
}

enum status vetting_check(struct span graph, const struct data_roots *roots,
                          struct string_list *files, struct error *err)
{
    struct run_context context = {.deadline_ms = clock_now_ms() + BUILDING_MS_MAX, .shares = 1};
    struct graph *translated = NULL;
    struct dataset *dataset = NULL;
    budget_begin((size_t)BUILDING_MB_MAX << 20, "that a graph's tensors may take");
    enum status st = graph_translate(graph, &translated, err);
    if (st == STATUS_OK)
        st = dataset_from_function(graph_main(translated), &context, NULL, 0, &dataset, err);
    if (st == STATUS_OK)
        st = check_files(dataset, roots, &context, files, err);
    dataset_release(dataset);
    graph_destroy(translated);
    budget_end();
    return st;
}
