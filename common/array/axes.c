#include "common/array/axes.h"

static bool is_flat(const uint64_t *sizes, size_t rank)
{
    size_t long_axes = 0;
    for (size_t i = 0; i < rank; i++)
        long_axes += sizes[i] != 1;
    return long_axes <= 1;
}

/* In floating point, where a file's numbers cannot wrap round. */
static double product(const uint64_t *sizes, size_t rank)
{
    double values = 1;
    for (size_t i = 0; i < rank; i++)
        values *= (double)sizes[i];
    return values;
}

bool axes_equal(const uint64_t *a, size_t a_rank, const uint64_t *b, size_t b_rank)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a_rank && a[i] == 1)
            i++;
        while (j < b_rank && b[j] == 1)
            j++;
        if (i == a_rank || j == b_rank || a[i] != b[j])
            return i == a_rank && j == b_rank;
    }
}

bool axes_fit(const uint64_t *a, size_t a_rank, const uint64_t *b, size_t b_rank)
{
    if (is_flat(a, a_rank) || is_flat(b, b_rank))
        return product(a, a_rank) == product(b, b_rank);
    return axes_equal(a, a_rank, b, b_rank);
}
