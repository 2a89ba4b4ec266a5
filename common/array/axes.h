/* axes.h: compares the shapes of rows. Axes of size one do not count. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool axes_equal(const uint64_t *a, size_t a_rank, const uint64_t *b, size_t b_rank);

/* Whether rows of one shape can be taken for the other's: a flat row also fits any shape of its
 * size. So 3072 fits 32x32x3, and 3x32x32 does not. */
bool axes_fit(const uint64_t *a, size_t a_rank, const uint64_t *b, size_t b_rank);
