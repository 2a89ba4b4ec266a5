#include "dispatcher/tensorflow/vetting.h"

#include "common/array/budget.h"
#include "common/base/clock.h"
#include "worker/tensorflow/graph/dataset.h"
#include "worker/tensorflow/graph/graph.h"

enum {
    BUILDING_MS_MAX = 30000,
    BUILDING_MB_MAX = 2048,
};

struct file_check {
    const struct data_roots *roots;
    const struct run_context *run;
    struct string_list *files;
};

static enum status check_file(void *context, const char *path, struct error *err)
{
    const struct file_check *check = context;
    string_list_add(check->files, path);
    enum status st = run_context_check(check->run, err);
    return st == STATUS_OK ? data_roots_check(check->roots, path, err) : st;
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
        st = dataset_each_file(dataset, check_file, &(struct file_check){roots, &context, files},
                               err);
    dataset_release(dataset);
    graph_destroy(translated);
    budget_end();
    return st;
}
