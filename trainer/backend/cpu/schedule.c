#include "trainer/backend/cpu/schedule.h"

#include "common/base/minmax.h"

enum {
    /* Fewer gradients than this are summed sooner than a phase can be shared out. */
    SHARED_SUM_FLOATS_MIN = 512,
    /* A piece's inputs and outputs for one op: about a third of a core's L2 cache. A piece grows
     * beyond that rather than be outweighed by some op's weights. */
    PIECE_FLOATS = 96 << 10,
};

static void add(struct schedule *schedule, struct action action)
{
    schedule->actions =
        alloc_grow(schedule->actions, &schedule->capacity, schedule->count + 1, sizeof action);
    schedule->actions[schedule->count++] = action;
}

static void add_split(struct schedule *schedule, action_fn *run, const struct op *op, size_t slices)
{
    if (run)
        add(schedule, (struct action){.kind = slices ? ACTION_BY_SLICE : ACTION_BY_EXAMPLE,
                                      .run = run,
                                      .op = op,
                                      .tasks = slices});
}

static void add_by_parameter(struct schedule *schedule, action_fn *run, const struct op *op,
                             size_t tasks)
{
    if (run)
        add(schedule,
            (struct action){.kind = ACTION_BY_PARAMETER, .run = run, .op = op, .tasks = tasks});
}

static void add_census(struct schedule *schedule, struct census census, const struct op *op)
{
    add_split(schedule, census.measure, op, 0);
    add_by_parameter(schedule, census.settle, op, 1);
}

static void add_forward(struct schedule *schedule, const struct network *network, bool training)
{
    const struct op *end = network->ops + network->op_count;
    for (const struct op *op = network->ops; op < end; op++)
        add_by_parameter(schedule, op->begin, op, op->tasks);
    add_split(schedule, op_load_images, NULL, 0);
    for (const struct op *op = network->ops; op < end; op++) {
        if (training)
            add_census(schedule, op->statistics, op);
        add_split(schedule, op->forward, op, op->slices);
        add_split(schedule, op->finish, op, 0);
    }
    add_split(schedule, op_loss_forward, NULL, 0);
}

/* `backward` is the op's whole pass, or the part for its weights. */
static void add_op_backward(struct schedule *schedule, const struct op *op, action_fn *backward)
{
    if (!op->layer->has_gradient)
        return;
    add_split(schedule, op->forks ? op_merge_forks : NULL, op, 0);
    add_census(schedule, op->slopes, op);
    add_split(schedule, backward, op, op->slices);
    add_by_parameter(schedule, op->shares_partials ? op_sum_gradients : NULL, op, op->tasks);
}

/* This and the next cover the ops from `first` up to `end`. */
static void add_backward(struct schedule *schedule, const struct op *first, const struct op *end)
{
    for (; end > first; end--)
        add_op_backward(schedule, &end[-1], end[-1].backward);
}

static void add_sums(struct schedule *schedule, const struct op *first, const struct op *end)
{
    size_t floats = 0;
    for (const struct op *op = first; op < end; op++)
        floats += op->summed.count;
    for (const struct op *op = first; op < end; op++)
        if (op->summed.count && !op->shares_partials)
            add_by_parameter(schedule, op_sum_gradients, op,
                             floats < SHARED_SUM_FLOATS_MIN ? 1 : op->tasks);
}

/* The dense layers' gradients are finished first, and travel while the rest are worked out. */
static void add_exchanging_backward(struct schedule *schedule, const struct network *network)
{
    const struct layer *layer = &network->model->layers[backend_exchange_split(network->model)];
    const struct op *ops = network->ops, *end = ops + network->op_count, *split = ops;
    while (split->layer < layer)
        split++;
    bool in_parts = split->layer->kind == LAYER_DENSE;
    add_backward(schedule, split + 1, end);
    add_op_backward(schedule, split, in_parts ? split->backward_weights : split->backward);
    add_sums(schedule, split, end);
    add(schedule, (struct action){.kind = ACTION_START_EXCHANGE, .range = EXCHANGE_DENSE});

    add_split(schedule, split->backward_input, split, split->slices);
    add_backward(schedule, ops, split);
    add_sums(schedule, ops, split);
    add(schedule, (struct action){.kind = ACTION_START_EXCHANGE, .range = EXCHANGE_REST});
    add(schedule, (struct action){.kind = ACTION_FINISH_EXCHANGE});
    schedule_add_update(schedule, network);
}

void schedule_add_pass(struct schedule *schedule, const struct network *network, enum pass pass,
                       bool exchanging)
{
    const struct op *end = network->ops + network->op_count;
    add_forward(schedule, network, pass != PASS_EVALUATE);
    if (pass == PASS_EVALUATE)
        return;
    add_split(schedule, op_loss_backward, NULL, 0);
    if (exchanging) {
        add_exchanging_backward(schedule, network);
    } else {
        add_backward(schedule, network->ops, end);
        add_sums(schedule, network->ops, end);
    }
}

void schedule_add_update(struct schedule *schedule, const struct network *network)
{
    add_by_parameter(schedule, op_update_model, NULL, network->tasks);
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->actions);
    *schedule = (struct schedule){0};
}

/* A convolution goes by slice only with the slices of the dense layer after it. Of two dense
 * layers, each slice of one needs the whole of the other. */
static bool share_phase(const struct action *a, const struct action *b)
{
    if (!a->run || a->kind != b->kind || a->tasks != b->tasks)
        return false;
    return a->kind != ACTION_BY_SLICE || a->op->layer->kind != b->op->layer->kind;
}

size_t schedule_phase_length(const struct schedule *schedule, size_t first)
{
    size_t end = first + 1;
    while (end < schedule->count &&
           share_phase(&schedule->actions[end - 1], &schedule->actions[end]))
        end++;
    return end - first;
}

size_t schedule_piece_size(const struct action *actions, size_t length)
{
    size_t fitting = SIZE_MAX, worthwhile = 1;
    for (const struct action *action = actions; action < actions + length; action++) {
        const struct op *op = action->op;
        if (!op)
            continue;
        size_t floats = shape_size(op->layer->input) + shape_size(op_output_shape(op));
        fitting = min_u64(fitting, PIECE_FLOATS / floats);
        worthwhile = max_u64(worthwhile, op->piece_floats / floats);
    }
    return max_u64(fitting, worthwhile);
}
