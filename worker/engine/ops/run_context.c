#include "worker/engine/ops/run_context.h"

#include "common/array/budget.h"
#include "common/base/clock.h"

enum status run_context_check(const struct run_context *context, struct error *err)
{
    if (context->cancelled && atomic_load_explicit(context->cancelled, memory_order_relaxed))
        return error_set(err, STATUS_STOPPED, "the task has ended");
    if (context->deadline_ms && clock_now_ms() > context->deadline_ms)
        return error_set(err, STATUS_LIMIT, "building the dataset takes too long");
    return budget_check(0, err);
}
