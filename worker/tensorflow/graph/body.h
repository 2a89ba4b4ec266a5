/* body.h: the nodes of a function, or of the graph itself, and the order in which they can run. */
#pragma once

#include "proto/tf_graph.pb-c.h"

#include <stdbool.h>

#include "common/base/error.h"

/* A name in a body. Arguments come first in `index`, and then the nodes. */
struct body_name {
    const char *text;
    size_t index;
};

/* Borrows the messages. */
struct body {
    Tf__Node *const *nodes;
    size_t node_count, argument_count;
    struct body_name *names; /* sorted */
    const char **results;
    size_t result_count;
    size_t *order; /* the nodes that the results need, each after its inputs */
    size_t order_count;
};

/* "name", "name:1", "name:output:1" or "^name". */
struct body_reference {
    bool is_control, is_argument;
    size_t source; /* among the arguments, or among the nodes */
    const char *output;
    size_t output_length, index;
};

/* Whatever the outcome, the caller frees the body. A cycle is an error. */
MUST_USE enum status body_of_function(const Tf__Function *function, struct body *body,
                                      struct error *err);
/* Its one result is what its _Retval node takes. */
MUST_USE enum status body_of_graph(const Tf__Graph *graph, struct body *body, struct error *err);
void body_free(struct body *body);

MUST_USE enum status body_resolve(const struct body *body, const char *text,
                                  struct body_reference *out, struct error *err);
