/* Ops that call a function: a nested tf.function, and tf.cond. */
#include "common/base/alloc.h"
#include "worker/engine/function.h"
#include "worker/tensorflow/graph/all_ops.h"

/* Passes the inputs from `first` on. */
static enum status call_function(const struct op_call *call, const struct function *function,
                                 size_t first, struct error *err)
{
    if (function->result_count != call->output_count)
        return error_set(err, STATUS_INVALID, "its function has %zu results, not %zu",
                         function->result_count, call->output_count);
    size_t count = call->input_count - first;
    struct tensor *arguments = alloc_resize(NULL, count, sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        arguments[i] = tensor_share(&call->inputs[first + i]);
    enum status st =
        call->stacked ? function_run_rows(function, call->context, arguments, call->stacked + first,
                                          count, call->rows, call->outputs, err)
                      : function_run(function, call->context, arguments, count, call->outputs, err);
    free(arguments);
    return st;
}

static enum status run_call(const struct op_call *call, struct error *err)
{
    return call_function(call, call->functions[0], 0, err);
}

static enum status run_if(const struct op_call *call, struct error *err)
{
    const struct tensor *condition = &call->inputs[0];
    if (condition->type != DTYPE_BOOL || condition->shape.rank != 0)
        return error_set(err, STATUS_INVALID, "its condition must be one bool");
    return call_function(call, call->functions[tensor_integer(condition, 0) ? 0 : 1], 1, err);
}

#define CALL 0, OP_INPUTS_MAX, {"f"}, .takes_narrow = true, .run = run_call, .run_rows = run_call
#define IF 1, OP_INPUTS_MAX, {"then_branch", "else_branch"}, .takes_narrow = true, .run = run_if

const struct op call_ops[] = {
    {"If", "output*Tout", IF},
    {"PartitionedCall", "output*Tout", CALL},
    {"StatefulPartitionedCall", "output*Tout", CALL},
    {"StatelessIf", "output*Tout", IF},
    {0},
};
