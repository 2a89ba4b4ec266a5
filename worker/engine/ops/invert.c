/* Invert, which flips every bit: tf.bitwise.invert, and the negative of an image. */
#include "worker/engine/ops/numbers.h"
#include "worker/engine/ops/operands.h"

static enum status run(const struct op_call *call, struct error *err)
{
    const struct tensor *in = call->inputs;
    enum number_kind kind = number_kind_of(in->type);
    if (kind == NUMBER_REAL || kind == NUMBER_NONE || in->type == DTYPE_BOOL)
        return operand_refuse_type(in, err);
    if (tensor_create(in->type, &in->shape, call->outputs, err) != STATUS_OK)
        return error_status(err);
    const uint8_t *from = in->data;
    uint8_t *to = call->outputs->data;
    for (size_t i = 0, count = tensor_bytes(in); i < count; i++)
        to[i] = (uint8_t)~from[i];
    return STATUS_OK;
}

const struct op invert_ops[] = {
    {"Invert", "y", 1, 1, OP_WITH_ROWS(run),
     OP_SCHEMA({"invert"}, SHAPE_SAME_INTEGERS,
               .doc = "Gives the negative: `255 - x` for `uint8`, and `65535 - x` for `uint16`")},
    {0},
};
