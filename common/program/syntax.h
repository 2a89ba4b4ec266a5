/* syntax.h: a transform's text as calls with arguments. It knows no step by name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

enum {
    SYNTAX_WORD_BYTES = 32,
    SYNTAX_ARGUMENTS_MAX = 9,
    SYNTAX_LIST_MAX = 64,
};

struct numbers {
    size_t count;
    double items[SYNTAX_LIST_MAX]; /* finite, even as floats */
};

/* A word, or else numbers. */
struct literal {
    char word[SYNTAX_WORD_BYTES];
    struct numbers numbers;
    bool is_list;
};

struct argument {
    char name[SYNTAX_WORD_BYTES]; /* empty if it goes by position */
    struct literal value;
};

struct call {
    char name[SYNTAX_WORD_BYTES];
    struct argument arguments[SYNTAX_ARGUMENTS_MAX];
    size_t count;
};

/* Each takes its part off the front of *text. A call takes the '|' after it too, and sets *more. */
MUST_USE enum status syntax_take_call(const char **text, struct call *call, bool *more,
                                      struct error *err);
MUST_USE enum status syntax_take_literal(const char **text, struct literal *literal,
                                         struct error *err);
