/* schema.h: what a transform's text and Python know of an op: its arguments, and the rule for its
 * result's shape. Each is written beside its kernel. The client library, which has no kernels, gets
 * a copy in schemas.inc, from `make op-list`. */
#pragma once

#include <float.h>

#include "common/program/node.h"
#include "common/program/syntax.h"

enum {
    SCHEMA_SIDE_MAX = 1 << 16
};

/* In the order in which their groups may come in a transform. */
enum shape_rule {
    SHAPE_DECODED,
    SHAPE_RESHAPED,

    SHAPE_SIZED,   /* `height` by `width` */
    SHAPE_CROPPED, /* likewise, and the crop must fit; see struct crop */
    SHAPE_SHORTER, /* the shorter side becomes `size` */
    SHAPE_PADDED,  /* by `top`, `left`, `bottom` and `right` */
    SHAPE_SAME,
    SHAPE_SAME_INTEGERS,

    SHAPE_FLOAT, /* the client's arithmetic */
    SHAPE_PLANES,

    SHAPE_ONE_HOT, /* stands alone */
};

/* What an argument may be, and the members of its attribute that it sets. */
enum parameter_form {
    FORM_WHOLE,  /* integer */
    FORM_NUMBER, /* number */
    FORM_WORD,   /* string, and integer for its place among the words */
    FORM_LIST,   /* numbers; or one number */
    FORM_RANGE,  /* numbers: [low, high], or one number for both */
    FORM_SPREAD, /* numbers: [low, high], or how far they lie from `middle` */
};

struct parameter {
    const char *name;
    enum parameter_form form;
    /* A literal, or the name of an earlier whole parameter. NULL if it must be given. */
    const char *otherwise;
    const char *words; /* with spaces between */
    double least, most, middle;
};

struct schema {
    const char *names[4]; /* its own, any others for it, and then NULL */
    enum shape_rule rule;
    struct parameter parameters[SYNTAX_ARGUMENTS_MAX];
    const char *doc; /* for the manual and for Python */
};

/* clang-format off */
#define NUMERIC(name, form, otherwise, least, most) {name, form, otherwise, NULL, least, most, 0}
#define WHOLE(name, otherwise, least, most) NUMERIC(name, FORM_WHOLE, otherwise, least, most)
#define ANY(name, form, otherwise) NUMERIC(name, form, otherwise, -FLT_MAX, FLT_MAX)
#define WORD(name, otherwise, words) {name, FORM_WORD, otherwise, words, 0, 0, 0}
/* clang-format on */

/* The steps that the client runs. It ends with one that has no names. */
extern const struct schema client_schemas[];

/* Checks the arguments and fills in the defaults. The caller always frees the node. */
MUST_USE enum status schema_bind(const struct call *call, const struct schema **schema,
                                 struct node *node, struct error *err);
