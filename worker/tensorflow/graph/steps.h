/* steps.h: turns a body's nodes into a function's steps. */
#pragma once

#include "worker/engine/function.h"
#include "worker/tensorflow/graph/body.h"

#define STEPS_CONSTANT_OP "Const"

/* Knows the functions that the body names, which are translated already. */
struct steps_library {
    const struct function *(*find)(void *context, const char *name);
    void *context;
};

/* Every op that the body needs must exist. Whatever the outcome, the caller frees the function. */
MUST_USE enum status steps_make(const struct body *body, const struct steps_library *library,
                                struct function *function, struct error *err);
