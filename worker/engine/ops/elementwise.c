/* Ops that compute each value from those at the same place, after broadcasting. */
#include <math.h>
#include <string.h>

#include "common/base/cpu.h"
#include "common/base/minmax.h"
#include "worker/engine/ops/formulas.h"
#include "worker/engine/ops/view.h"

struct elementwise {
    const struct formula *formula;
    bool has_avx2;
    bool compares_shapes; /* those that are incompatible are just unequal */
};

static enum status prepare(const struct node *node, void *settings, struct error *err)
{
    (void)err;
    const struct formula *formula = formula_find(node->op);
    *(struct elementwise *)settings = (struct elementwise){
        .formula = formula,
        .has_avx2 = cpu_level() >= CPU_AVX2,
        .compares_shapes = formula->traits & FORMULA_ON_ANY_TYPE &&
                           !attribute_flag_or(node, "incompatible_shape_error", true)};
    return STATUS_OK;
}

static bool repeats(const struct tensor *operand)
{
    return tensor_count(operand) == 1;
}

static void load(union number *out, const struct tensor *operand, size_t first, size_t count)
{
    if (!repeats(operand)) {
        numbers_load(out, operand, first, count);
        return;
    }
    union number value;
    numbers_load(&value, operand, 0, 1);
    for (size_t i = 0; i < count; i++)
        out[i] = value;
}

static enum status check_integers(unsigned traits, enum number_kind kind, const union number *b,
                                  size_t count, struct error *err)
{
    for (size_t i = 0; traits & FORMULA_DIVIDES && kind != NUMBER_REAL && i < count; i++)
        if (b[i].bits == 0)
            return error_set(err, STATUS_INVALID, "integer division by zero");
    for (size_t i = 0; traits & FORMULA_RAISES && kind == NUMBER_WHOLE && i < count; i++)
        if (b[i].whole < 0)
            return error_set(err, STATUS_INVALID, "an integer has no negative powers");
    return STATUS_OK;
}

static enum status compute_numbers(const struct formula *formula, const struct tensor *x,
                                   const struct tensor *y, const struct tensor *out,
                                   struct error *err)
{
    formula_kernel *kernel = formula_kernel_for(formula, x->type);
    enum number_kind kind = number_kind_of(x->type);
    union number a[NUMBERS_CHUNK], b[NUMBERS_CHUNK];
    for (size_t at = 0, total = tensor_count(out); at < total; at += NUMBERS_CHUNK) {
        size_t count = min_u64(NUMBERS_CHUNK, total - at);
        load(a, x, at, count);
        if (y != x && (at == 0 || !repeats(y))) {
            load(b, y, at, count);
            if (check_integers(formula->traits, kind, b, count, err) != STATUS_OK)
                return error_status(err);
        }
        kernel(a, y == x ? a : b, count);
        for (size_t i = 0; formula->traits & FORMULA_FLOORS && kind == NUMBER_REAL && i < count;
             i++)
            a[i].real = floor(number_round(x->type, a[i].real));
        numbers_store(out, at, a, count);
    }
    return STATUS_OK;
}

/* What Equal or NotEqual gives for things that are the same, or are not. */
static uint8_t verdict(const struct formula *formula, bool same)
{
    union number a = {.bits = same};
    formula->kernels[NUMBER_BITS](&a, &(union number){.bits = true}, 1);
    return (uint8_t)a.bits;
}

/* Broadcasting can make this far more work than its tensors' size suggests. */
static enum status compare_strings(const struct op_call *call, const struct tensor *x,
                                   const struct tensor *y, struct error *err)
{
    const struct formula *formula = ((const struct elementwise *)call->settings)->formula;
    const struct tensor *out = call->outputs;
    const struct span *a = x->data, *b = y->data;
    size_t a_step = !repeats(x), b_step = !repeats(y), count = tensor_count(out);
    for (size_t i = 0; i < count; i++, a += a_step, b += b_step) {
        if (run_context_check(call->context, err) != STATUS_OK)
            return error_status(err);
        ((uint8_t *)out->data)[i] =
            verdict(formula, a->size == b->size && memcmp(a->data, b->data, a->size) == 0);
    }
    return STATUS_OK;
}

static enum status join_strings(const struct tensor *x, const struct tensor *y, struct tensor *out,
                                struct error *err)
{
    const struct span *a = x->data, *b = y->data;
    struct span *joined = out->data;
    size_t a_step = !repeats(x), b_step = !repeats(y), count = tensor_count(out), bytes = 0;
    for (size_t i = 0; i < count; i++) {
        joined[i].size = a[i * a_step].size + b[i * b_step].size;
        bytes += joined[i].size;
    }
    struct tensor text;
    if (tensor_create(DTYPE_UINT8, &(struct tensor_shape){1, {(int64_t)bytes}}, &text, err) !=
        STATUS_OK)
        return error_status(err);
    uint8_t *end = text.data;
    for (size_t i = 0; i < count; i++, a += a_step, b += b_step) {
        joined[i].data = end;
        end = mempcpy(mempcpy(end, a->data, a->size), b->data, b->size);
    }
    enum status st = tensor_own_strings(out, err);
    tensor_release(&text);
    return st;
}

/* Each operand has one value, or as many as the result. An op of one has y == x. */
static enum status compute(const struct op_call *call, const struct tensor *x,
                           const struct tensor *y, struct error *err)
{
    const struct elementwise *settings = call->settings;
    struct tensor *out = call->outputs;
    const struct formula *formula = settings->formula;
    if (x->type == DTYPE_STRING && formula->traits & FORMULA_JOINS_STRINGS)
        return join_strings(x, y, out, err);
    if (x->type == DTYPE_STRING)
        return compare_strings(call, x, y, err);
#ifdef __x86_64__
    if (x->type == DTYPE_FLOAT32 && formula->symbol && settings->has_avx2) {
        formula_floats_avx2(formula->symbol, out->data, x->data, repeats(x), y->data, repeats(y),
                            tensor_count(out));
        return STATUS_OK;
    }
#endif
    return compute_numbers(formula, x, y, out, err);
}

/* Over an input, if one will do. */
static enum status place_result(const struct op_call *call, enum dtype type,
                                const struct tensor_shape *shape, struct error *err)
{
    for (size_t i = 0; type != DTYPE_STRING && i < call->input_count; i++) {
        const struct tensor *input = &call->inputs[i];
        struct tensor_shape own = operand_shape(call, i);
        if (input->type == type && input->stored == type && op_may_overwrite(call, i) &&
            (!call->stacked || call->stacked[i]) && tensor_shape_equal(&own, shape))
            return result_share(call, input, shape, call->outputs, err);
    }
    return result_create(call, type, shape, call->outputs, err);
}

static enum status compare_shapes(const struct op_call *call, const struct formula *formula,
                                  struct error *err)
{
    enum status st = result_create(call, DTYPE_BOOL, &(struct tensor_shape){0}, call->outputs, err);
    if (st == STATUS_OK)
        view_fill(call->outputs, &(uint8_t){verdict(formula, false)});
    return st;
}

static enum status run_formula(const struct op_call *call, struct error *err)
{
    const struct elementwise *settings = call->settings;
    const struct formula *formula = settings->formula;
    size_t last = call->input_count > 1;
    enum dtype type = call->inputs[0].type;
    if (!formula_kernel_for(formula, type) &&
        !(type == DTYPE_STRING && formula->traits & (FORMULA_ON_ANY_TYPE | FORMULA_JOINS_STRINGS)))
        return operand_refuse_type(call->inputs, err);
    if (operand_check_same_type(call->inputs, &call->inputs[last], err) != STATUS_OK)
        return error_status(err);
    struct tensor_shape shape = operand_shape(call, 0), other = operand_shape(call, last);
    enum status st = view_broadcast_shape(&shape, &other, err);
    if (st == STATUS_INVALID && settings->compares_shapes)
        return compare_shapes(call, formula, err);
    if (st == STATUS_OK)
        st =
            place_result(call, formula->traits & FORMULA_COMPARES ? DTYPE_BOOL : type, &shape, err);
    if (st != STATUS_OK || tensor_count(call->outputs) == 0)
        return st;

    struct tensor operands[2] = {0};
    for (size_t i = 0; i <= last && st == STATUS_OK; i++) {
        if (repeats(&call->inputs[i]))
            operands[i] = tensor_share(&call->inputs[i]);
        else
            st = view_broadcast(call, i, &shape, &operands[i], err);
    }
    if (st == STATUS_OK)
        st = compute(call, &operands[0], &operands[last], err);
    tensor_release_all(operands, COUNT_OF(operands));
    return st;
}

static enum status prepare_clip(const struct node *node, void *settings, struct error *err)
{
    (void)node;
    (void)err;
    for (size_t i = 0; i < 2; i++)
        ((struct elementwise *)settings)[i] =
            (struct elementwise){.formula = formula_find(i ? "Maximum" : "Minimum"),
                                 .has_avx2 = cpu_level() >= CPU_AVX2};
    return STATUS_OK;
}

/* A Minimum with the upper bound, and then a Maximum with the lower, over its result. */
static enum status run_clip(const struct op_call *call, struct error *err)
{
    struct tensor capped = {0}, inputs[] = {call->inputs[0], call->inputs[2]};
    bool last_use[] = {call->last_use[0], false};
    bool stacked[] = {operand_is_stacked(call, 0), operand_is_stacked(call, 2)};
    struct op_call half = *call;
    half.inputs = inputs;
    half.input_count = COUNT_OF(inputs);
    half.last_use = last_use;
    half.stacked = call->stacked ? stacked : NULL;
    half.outputs = &capped;
    enum status st = run_formula(&half, err);

    inputs[0] = capped;
    inputs[1] = call->inputs[1];
    last_use[0] = stacked[0] = true;
    stacked[1] = operand_is_stacked(call, 1);
    half.settings = (const struct elementwise *)call->settings + 1;
    half.outputs = call->outputs;
    if (st == STATUS_OK)
        st = run_formula(&half, err);
    tensor_release(&capped);
    return st;
}

static void choose(const struct tensor *operands, const struct tensor *out)
{
    const uint8_t *conditions = operands[0].data;
    size_t size = dtype_size(out->type), count = tensor_count(out);
    for (size_t i = 0, end; i < count; i = end) {
        const uint8_t *change = memchr(conditions + i, !conditions[i], count - i);
        const uint8_t *chosen = operands[conditions[i] ? 1 : 2].data;
        end = change ? (size_t)(change - conditions) : count;
        memcpy((uint8_t *)out->data + i * size, chosen + i * size, (end - i) * size);
    }
}

static enum status run_select(const struct op_call *call, struct error *err)
{
    if (call->inputs[0].type != DTYPE_BOOL)
        return operand_refuse_type(call->inputs, err);
    struct tensor operands[3] = {0};
    struct tensor_shape shape = {0};
    enum status st = operand_check_same_type(&call->inputs[1], &call->inputs[2], err);
    for (size_t i = 0; i < COUNT_OF(operands) && st == STATUS_OK; i++) {
        struct tensor_shape own = operand_shape(call, i);
        st = view_broadcast_shape(&shape, &own, err);
    }
    for (size_t i = 0; i < COUNT_OF(operands) && st == STATUS_OK; i++)
        st = view_broadcast(call, i, &shape, &operands[i], err);
    if (st == STATUS_OK)
        st = result_create(call, call->inputs[1].type, &shape, call->outputs, err);
    if (st == STATUS_OK)
        choose(operands, call->outputs);
    tensor_release_all(operands, COUNT_OF(operands));
    return st;
}

#define FORMULA                                                                                    \
    .takes_narrow = true, OP_SETTINGS(struct elementwise, prepare), OP_WITH_ROWS(run_formula)
#define UNARY "y", 1, 1, FORMULA
#define BINARY "z", 2, 2, FORMULA

const struct op elementwise_ops[] = {
    {"Abs", UNARY},
    {"Add", BINARY},
    {"AddV2", BINARY},
    {"Ceil", UNARY},
    {"ClipByValue", "output", 3, 3, OP_SETTINGS(struct elementwise[2], prepare_clip),
     OP_WITH_ROWS(run_clip)},
    {"Cos", UNARY},
    {"Div", BINARY},
    {"Equal", BINARY},
    {"Exp", UNARY},
    {"Floor", UNARY},
    {"FloorDiv", BINARY},
    {"FloorMod", BINARY},
    {"Greater", BINARY},
    {"GreaterEqual", BINARY},
    {"Less", BINARY},
    {"LessEqual", BINARY},
    {"Log", UNARY},
    {"LogicalAnd", BINARY},
    {"LogicalNot", UNARY},
    {"LogicalOr", BINARY},
    {"Maximum", BINARY},
    {"Minimum", BINARY},
    {"Mul", BINARY},
    {"Neg", UNARY},
    {"NotEqual", BINARY},
    {"Pow", BINARY},
    {"RealDiv", BINARY},
    {"Round", UNARY},
    {"Rsqrt", UNARY},
    {"SelectV2", "output", 3, 3, OP_WITH_ROWS(run_select)},
    {"Sin", UNARY},
    {"Sqrt", UNARY},
    {"Square", UNARY},
    {"Sub", BINARY},
    {0},
};
