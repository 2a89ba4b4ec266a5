/* spelling.h: how close two names are, to tell a misspelt one from one that means something else.
 * Only letters and digits count, and not their case. */
#pragma once

#include <stdbool.h>

/* Whether `name` is `meant` but for a slip or, if that is long, two. */
bool spelling_is_near(const char *name, const char *meant);
bool spelling_starts_with(const char *name, const char *start);
