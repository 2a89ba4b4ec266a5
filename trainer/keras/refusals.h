/* refusals.h: all that a model asks for and cannot have, gathered to be told at once. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

enum {
    REFUSALS_CAUSES_MAX = 32,
    REFUSAL_CAUSE_BYTES = 240,
    REFUSAL_NAMES_BYTES = 200,
};

/* One cause, and the layers that have it. */
struct refusal {
    char cause[REFUSAL_CAUSE_BYTES];
    char names[REFUSAL_NAMES_BYTES];
    size_t named, unnamed;
};

/* Zeroed, it is empty. */
struct refusals {
    struct refusal items[REFUSALS_CAUSES_MAX];
    size_t count, untold;
};

/* `layer` is NULL for the model as a whole. */
void refusals_add(struct refusals *refusals, const char *layer, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* STATUS_UNSUPPORTED, unless there are none. */
MUST_USE enum status refusals_report(const struct refusals *refusals, struct error *err);
