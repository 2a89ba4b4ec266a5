#include "worker/tensorflow/graph/steps.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "worker/engine/ops/attributes.h"
#include "worker/engine/ops/tensor_message.h"
#include "worker/tensorflow/graph/all_ops.h"

enum {
    TENSOR_RESOURCE = 20,
    ATTRIBUTE_NAME_BYTES = 32,
    SLOTS_MAX = 1 << 18,
    OUTPUT_NAMES_MAX = 4,
};

/* Worked out once for each node, since any number of inputs may refer to it. */
struct outputs {
    const char *names; /* as in struct op */
    uint32_t first;    /* a reference */
    uint32_t count, lengths[OUTPUT_NAMES_MAX];
};

struct making {
    const struct body *body;
    const struct steps_library *library;
    struct function *function;
    struct outputs *outputs; /* for each node */
};

/* The length of one entry of an op's `outputs`. */
static uint32_t output_length(const Tf__Node *node, const char *entry)
{
    const char *star = entry + strcspn(entry, "* ");
    if (*star != '*')
        return 1;
    char name[ATTRIBUTE_NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(star + 1, " "), star + 1);
    const Tf__Value *value = attribute(node, name);
    uint64_t length = value->list ? value->list->n_types : (uint64_t)value->integer;
    return (uint32_t)min_u64(length, OP_OUTPUTS_MAX + 1);
}

static const char *next_entry(const char *entry)
{
    entry += strcspn(entry, " ");
    return entry + strspn(entry, " ");
}

static struct outputs outputs_of(const Tf__Node *node, const char *names, uint32_t first)
{
    struct outputs outputs = {.names = names, .first = first};
    for (size_t i = 0; *names; names = next_entry(names), i++) {
        ASSERT(i < OUTPUT_NAMES_MAX);
        outputs.lengths[i] = output_length(node, names);
        outputs.count += outputs.lengths[i];
    }
    return outputs;
}

/* The index counts within the named output, or with no name, over all of them. */
static bool find_output(const struct outputs *outputs, const struct body_reference *reference,
                        uint32_t *out)
{
    *out = outputs->first + (uint32_t)reference->index;
    if (!reference->output)
        return reference->index < outputs->count;
    const uint32_t *length = outputs->lengths;
    for (const char *entry = outputs->names; *entry; entry = next_entry(entry)) {
        if (strcspn(entry, "* ") == reference->output_length &&
            memcmp(entry, reference->output, reference->output_length) == 0)
            return reference->index < *length;
        *out += *length++;
    }
    return false;
}

static enum status refer(const struct making *making, const char *text, uint32_t *out,
                         struct error *err)
{
    struct body_reference reference;
    if (body_resolve(making->body, text, &reference, err) != STATUS_OK)
        return error_status(err);
    *out = (uint32_t)reference.source;
    bool exists = reference.is_argument
                      ? reference.index == 0
                      : find_output(&making->outputs[reference.source], &reference, out);
    if (reference.is_control || !exists)
        return error_set(err, STATUS_INVALID, "there is no output '%.200s'", text);
    return STATUS_OK;
}

static enum status add_constant(struct making *making, size_t at, struct error *err)
{
    struct function *function = making->function;
    const Tf__Tensor *message = attribute(making->body->nodes[at], "value")->tensor;
    struct tensor *constant = &function->constants[function->constant_count];
    making->outputs[at] = outputs_of(making->body->nodes[at], "output",
                                     FUNCTION_CONSTANT | (uint32_t)function->constant_count++);
    if (!message)
        return error_set(err, STATUS_INVALID, "it has no value");
    if (message->type != TENSOR_RESOURCE)
        return tensor_message_read(message, constant, err);
    *constant = tensor_wrap(NULL, NULL); /* shuffling and caching take one, and need none */
    return STATUS_OK;
}

static enum status connect_inputs(const struct making *making, const Tf__Node *node,
                                  struct step *step, struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < node->n_inputs; i++)
        count += node->inputs[i][0] != '^';
    if (count < step->op->inputs_least || count > step->op->inputs_most)
        return error_set(err, STATUS_INVALID, "it cannot have %zu inputs", count);
    step->inputs = ALLOC_ARRAY(uint32_t, count);
    step->last_use = ALLOC_ARRAY(bool, count);
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i][0] != '^' &&
            refer(making, node->inputs[i], &step->inputs[step->input_count++], err) != STATUS_OK)
            return error_status(err);
    return STATUS_OK;
}

static enum status connect_functions(const struct making *making, const Tf__Node *node,
                                     struct step *step, struct error *err)
{
    making->function->reads_files |= step->op->reads_files;
    step->is_random = step->op->is_random;
    for (size_t i = 0; i < OP_FUNCTIONS_MAX && step->op->functions[i]; i++) {
        const Tf__FunctionName *named = attribute(node, step->op->functions[i])->function;
        if (!named)
            return error_set(err, STATUS_INVALID, "it has no %s", step->op->functions[i]);
        step->functions[i] = making->library->find(making->library->context, named->name);
        making->function->reads_files |= step->functions[i]->reads_files;
        step->is_random |= step->functions[i]->is_random;
    }
    making->function->is_random |= step->is_random;
    return STATUS_OK;
}

static enum status add_step(struct making *making, size_t at, struct error *err)
{
    struct function *function = making->function;
    const Tf__Node *node = making->body->nodes[at];
    struct step *step = &function->steps[function->step_count++];
    step->op = all_ops_find(node->op);
    step->name = alloc_format("%.200s", node->name);
    step->first_output = function->slot_count;
    making->outputs[at] = outputs_of(node, step->op->outputs, (uint32_t)step->first_output);
    step->output_count = making->outputs[at].count;
    function->slot_count += step->output_count;
    if (step->output_count > OP_OUTPUTS_MAX || function->slot_count > SLOTS_MAX)
        return error_set(err, STATUS_LIMIT, "a node has at most %d outputs, and a function %d",
                         OP_OUTPUTS_MAX, SLOTS_MAX);
    if (connect_inputs(making, node, step, err) != STATUS_OK ||
        connect_functions(making, node, step, err) != STATUS_OK)
        return error_status(err);
    function->inputs_most = max_u64(function->inputs_most, step->input_count);
    if (!step->op->prepare)
        return STATUS_OK;
    step->settings = alloc_zeroed(1, step->op->settings_size);
    return step->op->prepare(node, step->settings, err);
}

/* A value that a step takes twice has no last use, since the step could not write over it. */
static void mark_last_uses(struct function *function)
{
    size_t *uses = ALLOC_ARRAY(size_t, function->slot_count); /* from here on */
    for (size_t i = 0; i < function->result_count; i++)
        if (!(function->results[i] & FUNCTION_CONSTANT))
            uses[function->results[i]]++;
    for (size_t s = function->step_count; s-- > 0;) {
        struct step *step = &function->steps[s];
        for (size_t i = 0; i < step->input_count; i++)
            if (!(step->inputs[i] & FUNCTION_CONSTANT))
                uses[step->inputs[i]]++;
        for (size_t i = 0; i < step->input_count; i++)
            step->last_use[i] =
                !(step->inputs[i] & FUNCTION_CONSTANT) && uses[step->inputs[i]] == 1;
    }
    free(uses);
}

static enum status make_all(struct making *making, struct error *err)
{
    const struct body *body = making->body;
    struct function *function = making->function;
    if (body->argument_count > OP_INPUTS_MAX || body->result_count > OP_OUTPUTS_MAX)
        return error_set(err, STATUS_LIMIT, "a function has at most %d arguments and results",
                         OP_INPUTS_MAX);
    for (size_t i = 0; i < body->order_count; i++) {
        const Tf__Node *node = body->nodes[body->order[i]];
        bool is_constant = strcmp(node->op, STEPS_CONSTANT_OP) == 0;
        if ((is_constant ? add_constant : add_step)(making, body->order[i], err) != STATUS_OK)
            return error_wrap(err, "%s (node '%.200s')", node->op, node->name);
    }
    for (; function->result_count < body->result_count; function->result_count++)
        if (refer(making, body->results[function->result_count],
                  &function->results[function->result_count], err) != STATUS_OK)
            return error_status(err);
    mark_last_uses(function);
    return STATUS_OK;
}

enum status steps_make(const struct body *body, const struct steps_library *library,
                       struct function *function, struct error *err)
{
    *function = (struct function){.argument_count = body->argument_count,
                                  .slot_count = body->argument_count,
                                  .constants = ALLOC_ARRAY(struct tensor, body->order_count),
                                  .steps = ALLOC_ARRAY(struct step, body->order_count),
                                  .results = ALLOC_ARRAY(uint32_t, body->result_count)};
    struct making making = {body, library, function, ALLOC_ARRAY(struct outputs, body->node_count)};
    enum status st = make_all(&making, err);
    free(making.outputs);
    return st;
}
