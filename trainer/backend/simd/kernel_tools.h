/* kernel_tools.h: what the *_kernel.h files share. Include a vector_*.h first. */
#pragma once

#include "common/base/minmax.h"
#include "trainer/backend/simd/kernels.h"

/* Called with constant sizes, such a function's loops unroll and its arrays become registers. */
#define SPECIALIZED static inline __attribute__((always_inline))
#ifdef __SANITIZE_ADDRESS__
#define UNROLL /* instrumented and unrolled, the kernels take a minute to compile */
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define UNROLLED_FOR(index, count) UNROLL for (size_t index = 0; (index) < (count); (index)++)

/* `left` is how many floats remain in the row, which may be more than a vector. */
SPECIALIZED vec load_upto(const float *from, size_t left)
{
    return left >= LANES ? vec_load(from) : vec_load_part(from, left);
}

SPECIALIZED void store_upto(float *to, vec v, size_t left)
{
    if (left >= LANES)
        vec_store(to, v);
    else
        vec_store_part(to, v, left);
}

SPECIALIZED void add_upto(float *to, vec v, size_t left)
{
    store_upto(to, load_upto(to, left) + v, left);
}

SPECIALIZED vec where_positive(vec test, vec value)
{
    return vec_if_greater(test, vec_splat(0), value, vec_splat(0));
}
