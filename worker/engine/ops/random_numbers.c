/* Ops that fill a tensor with random numbers, made from the generator's bits as in TensorFlow. */
#include <math.h>

#include "worker/engine/ops/numbers.h"
#include "worker/engine/ops/operands.h"

enum {
    BLOCKS_PER_VALUE = 256, /* that TensorFlow sets aside */
    ALGORITHM_PHILOX = 1,
    ALGORITHM_ANY = 3,
};

enum distribution {
    UNIFORM_REALS,
    NORMAL_REALS,
    INTEGERS_BETWEEN, /* the last two inputs */
    ANY_INTEGERS,
};

struct drawing {
    struct rng_seeds seeds;
    enum dtype type; /* unless the inputs give it */
};

static enum status prepare(const struct node *node, void *settings, struct error *err)
{
    (void)err;
    *(struct drawing *)settings =
        (struct drawing){rng_seeds_of(node), attribute(node, "dtype")->type};
    return STATUS_OK;
}

/* As many random bits as the type has after its point. */
static double uniform_real(struct philox *philox, enum dtype type)
{
    if (type == DTYPE_FLOAT32)
        return philox_next_float(philox);
    uint64_t bits = philox_next(philox);
    if (type == DTYPE_FLOAT64)
        return (double)((bits & 0xfffff) << 32 | philox_next(philox)) * 0x1p-52;
    return type == DTYPE_FLOAT16 ? (double)(bits & 0x3ff) * 0x1p-10
                                 : (double)(bits & 0x7f) * 0x1p-7;
}

static void fill_uniform(struct philox *philox, const struct tensor *out)
{
    for (size_t i = 0, count = tensor_count(out); i < count; i++)
        numbers_store(out, i, &(union number){.real = uniform_real(philox, out->type)}, 1);
}

/* By Box and Muller's method, two at a time. */
static void fill_normal(struct philox *philox, const struct tensor *out)
{
    enum dtype type = out->type == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    for (size_t i = 0, count = tensor_count(out); i < count; i += 2) {
        double radius = sqrt(-2 * log(fmax(uniform_real(philox, type), 1e-7)));
        double angle = number_round(type, 2 * M_PI * uniform_real(philox, type));
        const union number pair[] = {{.real = radius * sin(angle)}, {.real = radius * cos(angle)}};
        numbers_store(out, i, pair, i + 1 < count ? 2 : 1);
    }
}

/* A range of 0 stands for all. */
static void fill_integers(struct philox *philox, uint64_t least, uint64_t range,
                          const struct tensor *out)
{
    bool is_wide = dtype_size(out->type) == sizeof(uint64_t);
    for (size_t i = 0, count = tensor_count(out); i < count; i++) {
        uint64_t bits = is_wide ? philox_next_wide(philox) : philox_next(philox);
        numbers_store(out, i, &(union number){.bits = least + (range ? bits % range : bits)}, 1);
    }
}

static enum status fill_between(const struct op_call *call, struct philox *philox,
                                struct error *err)
{
    union number ends[2];
    for (size_t i = 0, input = call->input_count - 2; i < COUNT_OF(ends); i++, input++) {
        if (operand_check_rank(call, input, RANKS_SCALAR, err) != STATUS_OK ||
            operand_check_same_type(call->outputs, &call->inputs[input], err) != STATUS_OK)
            return error_status(err);
        numbers_load(&ends[i], &call->inputs[input], 0, 1);
    }
    bool ascends = call->outputs->type == DTYPE_UINT64 ? ends[0].bits < ends[1].bits
                                                       : ends[0].whole < ends[1].whole;
    if (!ascends && tensor_count(call->outputs) > 0)
        return error_set(err, STATUS_INVALID, "minval must be less than maxval");
    fill_integers(philox, ends[0].bits, ends[1].bits - ends[0].bits, call->outputs);
    return STATUS_OK;
}

static enum status create_result(const struct op_call *call, enum distribution distribution,
                                 struct error *err)
{
    enum dtype type = ((const struct drawing *)call->settings)->type;
    if (distribution == INTEGERS_BETWEEN)
        type = call->inputs[call->input_count - 1].type;
    bool wants_reals = distribution == UNIFORM_REALS || distribution == NORMAL_REALS;
    if (type == 0)
        type = wants_reals ? DTYPE_FLOAT32 : DTYPE_UINT64;
    bool is_integer =
        type == DTYPE_INT32 || type == DTYPE_INT64 || type == DTYPE_UINT32 || type == DTYPE_UINT64;
    if (wants_reals ? number_kind_of(type) != NUMBER_REAL : !is_integer)
        return error_set(err, STATUS_INVALID, "it cannot make %s", dtype_name(type));
    struct tensor_shape shape;
    if (operand_sizes(call, 0, &shape, err) != STATUS_OK)
        return error_status(err);
    return tensor_create(type, &shape, call->outputs, err);
}

static bool holds_words(const struct tensor *tensor, int64_t least)
{
    return tensor->type == DTYPE_UINT64 && tensor->shape.rank == 1 &&
           tensor->shape.dims[0] >= least;
}

/* A stateless op is given a key, a counter and an algorithm after its shape. */
static enum status generator_of(const struct op_call *call, struct philox *out, struct error *err)
{
    if (call->input_count < 4)
        return rng_streams_take(&call->context->rng, &call->context->random,
                                &((const struct drawing *)call->settings)->seeds,
                                tensor_count(call->outputs) * BLOCKS_PER_VALUE, out, err);
    int64_t algorithm;
    if (operand_integer(call, 3, &algorithm, err) != STATUS_OK)
        return error_status(err);
    if (algorithm != ALGORITHM_PHILOX && algorithm != ALGORITHM_ANY)
        return error_set(err, STATUS_INVALID, "the only algorithm is philox");
    if (!holds_words(&call->inputs[1], 1) || !holds_words(&call->inputs[2], 2))
        return error_set(err, STATUS_INVALID, "it needs a key of one uint64, and a counter of two");
    const uint64_t *key = call->inputs[1].data, *counter = call->inputs[2].data;
    *out = (struct philox){.key = *key, .counter = {counter[0], counter[1]}};
    return STATUS_OK;
}

static enum status draw(const struct op_call *call, enum distribution distribution,
                        struct error *err)
{
    struct philox philox;
    if (create_result(call, distribution, err) != STATUS_OK ||
        generator_of(call, &philox, err) != STATUS_OK)
        return error_status(err);
    if (distribution == INTEGERS_BETWEEN)
        return fill_between(call, &philox, err);
    if (distribution == ANY_INTEGERS)
        fill_integers(&philox, 0, 0, call->outputs);
    else if (distribution == NORMAL_REALS)
        fill_normal(&philox, call->outputs);
    else
        fill_uniform(&philox, call->outputs);
    return STATUS_OK;
}

static enum status run_uniform(const struct op_call *call, struct error *err)
{
    return draw(call, UNIFORM_REALS, err);
}

static enum status run_normal(const struct op_call *call, struct error *err)
{
    return draw(call, NORMAL_REALS, err);
}

static enum status run_between(const struct op_call *call, struct error *err)
{
    return draw(call, INTEGERS_BETWEEN, err);
}

static enum status run_any(const struct op_call *call, struct error *err)
{
    return draw(call, ANY_INTEGERS, err);
}

static enum status run_key_and_counter(const struct op_call *call, struct error *err)
{
    struct philox philox;
    struct tensor *key = &call->outputs[0], *counter = &call->outputs[1];
    if (operand_seed(call, 0, &philox, err) != STATUS_OK ||
        tensor_create(DTYPE_UINT64, &(struct tensor_shape){1, {1}}, key, err) != STATUS_OK ||
        tensor_create(DTYPE_UINT64, &(struct tensor_shape){1, {2}}, counter, err) != STATUS_OK)
        return error_status(err);
    *(uint64_t *)key->data = philox.key;
    for (size_t i = 0; i < COUNT_OF(philox.counter); i++)
        ((uint64_t *)counter->data)[i] = philox.counter[i];
    return STATUS_OK;
}

#define DRAWS(inputs, kernel)                                                                      \
    "output", (inputs), (inputs), OP_SETTINGS(struct drawing, prepare), .run = (kernel)

const struct op random_number_ops[] = {
    {"RandomStandardNormal", DRAWS(1, run_normal), .is_random = true},
    {"RandomUniform", DRAWS(1, run_uniform), .is_random = true},
    {"RandomUniformInt", DRAWS(3, run_between), .is_random = true},
    {"StatelessRandomGetKeyCounter", "key counter", 1, 1, .run = run_key_and_counter},
    {"StatelessRandomNormalV2", DRAWS(4, run_normal)},
    {"StatelessRandomUniformFullIntV2", DRAWS(4, run_any)},
    {"StatelessRandomUniformIntV2", DRAWS(6, run_between)},
    {"StatelessRandomUniformV2", DRAWS(4, run_uniform)},
    {0},
};
