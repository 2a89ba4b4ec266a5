#include "common/program/parsed.h"

#include <string.h>

#include "common/base/alloc.h"

static enum status take_steps(const char *text, struct transform *transform, struct error *err)
{
    if (strnlen(text, TRANSFORM_TEXT_BYTES_MAX + 1) > TRANSFORM_TEXT_BYTES_MAX)
        return error_set(err, STATUS_INVALID, "a transform has at most %d bytes",
                         TRANSFORM_TEXT_BYTES_MAX);
    for (bool more = true; more;) {
        if (transform->step_count == TRANSFORM_STEPS_MAX)
            return error_set(err, STATUS_INVALID, "a transform has at most %d steps",
                             TRANSFORM_STEPS_MAX);
        size_t at = transform->step_count++;
        struct call call;
        if (syntax_take_call(&text, &call, &more, err) != STATUS_OK ||
            schema_bind(&call, &transform->schemas[at], &transform->nodes[at], err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

enum status transform_parse(const char *text, struct transform_input input, struct transform **out,
                            struct error *err)
{
    struct transform *transform = ALLOC(struct transform);
    transform->input = input;
    enum status st = take_steps(text, transform, err);
    if (st == STATUS_OK)
        st = shape_infer(transform, err);
    if (st != STATUS_OK) {
        transform_destroy(transform);
        return st;
    }
    finish_prepare(transform);
    *out = transform;
    return STATUS_OK;
}

void transform_destroy(struct transform *transform)
{
    if (!transform)
        return;
    for (size_t at = 0; at < transform->step_count; at++)
        node_free(&transform->nodes[at]);
    free(transform->passes);
    free(transform->finish_tables);
    free(transform);
}

const struct transform_output *transform_output(const struct transform *transform)
{
    return &transform->output;
}
