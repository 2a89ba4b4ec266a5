/* Ops that make a dataset by giving each element of another to a function. */
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "worker/engine/ops/attributes.h"
#include "worker/tensorflow/graph/all_ops.h"
#include "worker/tensorflow/graph/dataset_call.h"

#define COMPRESS_OP "CompressElement"

enum {
    AUTOTUNE = -1,
    /* TensorFlow counts cores, but workers that divide one order must agree on it. */
    AUTOTUNED_CYCLE = 16,
    /* ParseExampleV2's inputs between the records and the defaults. */
    PARSE_NAME_LISTS = 4,
    PARSE_DENSE_KEYS = 2,
};

/* The captured tensors lie between the dataset and the last `trailing` inputs. */
static struct dataset applying(enum dataset_kind kind, const struct op_call *call, size_t trailing)
{
    return (struct dataset){.kind = kind,
                            .tensors = (struct tensor *)call->inputs + 1,
                            .tensor_count = call->input_count - 1 - trailing,
                            .function = call->functions[0]};
}

/* The client obeys us when we say that elements come uncompressed, so this step is left out. */
static bool compresses(const struct function *function)
{
    return function->step_count > 0 && strcmp(function->steps[0].op->name, COMPRESS_OP) == 0;
}

static enum status refuse_compressing(const struct op_call *call, struct error *err)
{
    (void)call;
    return error_set(err, STATUS_UNSUPPORTED, "it is supported only as a pipeline's last step");
}

static enum status run_map(const struct op_call *call, struct error *err)
{
    return dataset_call_finish(call, applying(DATASET_MAP, call, 0), 1, err);
}

static enum status run_parallel_map(const struct op_call *call, struct error *err)
{
    return compresses(call->functions[0])
               ? dataset_call_pass_on(call, err)
               : dataset_call_finish(call, applying(DATASET_MAP, call, 1), 1, err);
}

static enum status run_filter(const struct op_call *call, struct error *err)
{
    return dataset_call_finish(call, applying(DATASET_FILTER, call, 0), 1, err);
}

static enum status run_take_while(const struct op_call *call, struct error *err)
{
    return dataset_call_finish(call, applying(DATASET_TAKE_WHILE, call, 0), 1, err);
}

static enum status run_flat_map(const struct op_call *call, struct error *err)
{
    struct dataset recipe = applying(DATASET_INTERLEAVE, call, 0);
    recipe.as.interleave.cycle = recipe.as.interleave.block = 1;
    return dataset_call_finish(call, recipe, 1, err);
}

static enum status interleave(const struct op_call *call, size_t trailing, int64_t autotuned_cycle,
                              struct error *err)
{
    struct dataset recipe = applying(DATASET_INTERLEAVE, call, trailing);
    size_t at = call->input_count - trailing;
    int64_t *cycle = &recipe.as.interleave.cycle;
    if (dataset_call_integer(call, at, "cycle_length", AUTOTUNE, cycle, err) ||
        dataset_call_integer(call, at + 1, "block_length", 1, &recipe.as.interleave.block, err))
        return error_status(err);
    if (*cycle == 0)
        return error_set(err, STATUS_INVALID, "cycle_length must not be 0");
    *cycle = *cycle == AUTOTUNE ? autotuned_cycle : *cycle;
    return dataset_call_finish(call, recipe, 1, err);
}

static enum status run_interleave(const struct op_call *call, struct error *err)
{
    return interleave(call, 2, AUTOTUNED_CYCLE, err);
}

static enum status run_legacy_interleave(const struct op_call *call, struct error *err)
{
    return interleave(call, 4, AUTOTUNED_CYCLE, err);
}

static enum status run_parallel_interleave(const struct op_call *call, struct error *err)
{
    int64_t calls;
    if (dataset_call_integer(call, call->input_count - 1, "num_parallel_calls", AUTOTUNE, &calls,
                             err) != STATUS_OK)
        return error_status(err);
    return interleave(call, 5, calls > 0 ? min_i64(calls, AUTOTUNED_CYCLE) : AUTOTUNED_CYCLE, err);
}

static enum status make_name_lists(const Tf__ValueList *keys, struct function *function,
                                   struct error *err)
{
    struct span *names = ALLOC_ARRAY(struct span, keys->n_strings);
    for (size_t i = 0; i < keys->n_strings; i++)
        names[i] = (struct span){keys->strings[i].data, keys->strings[i].len};
    function->constants = ALLOC_ARRAY(struct tensor, PARSE_NAME_LISTS);
    function->constant_count = PARSE_NAME_LISTS;
    enum status st = STATUS_OK;
    for (size_t i = 0; i < PARSE_NAME_LISTS && st == STATUS_OK; i++) {
        const struct tensor_shape shape = {1,
                                           {i == PARSE_DENSE_KEYS ? (int64_t)keys->n_strings : 0}};
        st = tensor_create_strings(&shape, names, &function->constants[i], err);
    }
    free(names);
    return st;
}

/* Makes a function of (records, defaults...) whose one step is ParseExampleV2. */
static enum status prepare_parse(const Tf__Node *node, void *settings, struct error *err)
{
    const Tf__ValueList *keys = attribute_list(node, "dense_keys");
    size_t count = keys->n_strings, input_count = 1 + PARSE_NAME_LISTS + count;
    if (attribute_list(node, "sparse_keys")->n_strings ||
        attribute_list(node, "ragged_keys")->n_strings)
        return error_set(err, STATUS_UNSUPPORTED, "sparse and ragged features are not supported");
    if (count != attribute_list(node, "Tdense")->n_types || input_count > OP_INPUTS_MAX)
        return error_set(err, STATUS_INVALID, "its keys do not match its types, or are too many");

    struct function *function = settings;
    *function = (struct function){.argument_count = 1 + count,
                                  .slot_count = 1 + 2 * count,
                                  .inputs_most = input_count,
                                  .steps = ALLOC(struct step),
                                  .step_count = 1,
                                  .results = ALLOC_ARRAY(uint32_t, count),
                                  .result_count = count};
    const struct op *op = all_ops_find("ParseExampleV2");
    struct step *step = function->steps;
    *step = (struct step){.op = op,
                          .name = alloc_format("%.200s", node->name),
                          .settings = alloc_zeroed(1, op->settings_size),
                          .inputs = ALLOC_ARRAY(uint32_t, input_count),
                          .last_use = ALLOC_ARRAY(bool, input_count),
                          .input_count = input_count,
                          .first_output = 1 + count,
                          .output_count = count};
    for (uint32_t i = 0; i < PARSE_NAME_LISTS; i++)
        step->inputs[1 + i] = FUNCTION_CONSTANT | i;
    for (uint32_t i = 0; i < count; i++) {
        step->inputs[1 + PARSE_NAME_LISTS + i] = 1 + i;
        function->results[i] = (uint32_t)step->first_output + i;
    }
    if (make_name_lists(keys, function, err) != STATUS_OK)
        return error_status(err);
    return op->prepare(node, step->settings, err);
}

static void forget_parse(void *function)
{
    function_free(function);
}

static enum status run_parse(const struct op_call *call, struct error *err)
{
    const struct dataset recipe = {.kind = DATASET_MAP,
                                   .tensors = (struct tensor *)call->inputs + 2,
                                   .tensor_count = call->input_count - 2,
                                   .function = call->settings};
    return dataset_call_finish(call, recipe, 1, err);
}

const struct op mapping_ops[] = {
    {COMPRESS_OP, "compressed", 1, OP_INPUTS_MAX, .run = refuse_compressing},
    {"FilterDataset", "handle", 1, OP_INPUTS_MAX, {"predicate"}, .run = run_filter},
    {"FlatMapDataset", "handle", 1, OP_INPUTS_MAX, {"f"}, .run = run_flat_map},
    {"InterleaveDataset", "handle", 3, OP_INPUTS_MAX, {"f"}, .run = run_interleave},
    {"LegacyParallelInterleaveDatasetV2",
     "handle",
     5,
     OP_INPUTS_MAX,
     {"f"},
     .run = run_legacy_interleave},
    {"MapDataset", "handle", 1, OP_INPUTS_MAX, {"f"}, .run = run_map},
    {"ParallelInterleaveDatasetV4",
     "handle",
     6,
     OP_INPUTS_MAX,
     {"f"},
     .run = run_parallel_interleave},
    {"ParallelMapDatasetV2", "handle", 2, OP_INPUTS_MAX, {"f"}, .run = run_parallel_map},
    {"ParseExampleDatasetV2", "handle", 2, OP_INPUTS_MAX, .settings_size = sizeof(struct function),
     .prepare = prepare_parse, .forget = forget_parse, .run = run_parse},
    {"TakeWhileDataset", "handle", 1, OP_INPUTS_MAX, {"predicate"}, .run = run_take_while},
    {0},
};
