#include <immintrin.h>

#include "worker/engine/ops/formulas.h"

enum {
    LANES = 8
};

static inline __m256 apply(char symbol, __m256 a, __m256 b)
{
    if (symbol == '<' || symbol == '>') /* these give `a` if either is NaN */
        return _mm256_blendv_ps(symbol == '<' ? _mm256_min_ps(b, a) : _mm256_max_ps(b, a), b,
                                _mm256_cmp_ps(b, b, _CMP_UNORD_Q));
    return symbol == '/' ? a / b : symbol == '*' ? a * b : symbol == '-' ? a - b : a + b;
}

static inline __attribute__((always_inline)) void apply_to_all(char symbol, float *out,
                                                               const float *a, bool a_repeats,
                                                               const float *b, bool b_repeats,
                                                               size_t count)
{
    const __m256 first_a = _mm256_set1_ps(*a), first_b = _mm256_set1_ps(*b);
    size_t i = 0;
    for (; !a_repeats && b_repeats && i + LANES <= count; i += LANES)
        _mm256_storeu_ps(out + i, apply(symbol, _mm256_loadu_ps(a + i), first_b));
    for (; !b_repeats && i + LANES <= count; i += LANES)
        _mm256_storeu_ps(out + i, apply(symbol, a_repeats ? first_a : _mm256_loadu_ps(a + i),
                                        _mm256_loadu_ps(b + i)));
    for (; i < count; i++)
        out[i] = apply(symbol, a_repeats ? first_a : _mm256_set1_ps(a[i]),
                       b_repeats ? first_b : _mm256_set1_ps(b[i]))[0];
}

/* Scaling and shifting pixels is hot, so those get loops that need not ask for the symbol. */
void formula_floats_avx2(char symbol, float *out, const float *a, bool a_repeats, const float *b,
                         bool b_repeats, size_t count)
{
    if (symbol == '/')
        apply_to_all('/', out, a, a_repeats, b, b_repeats, count);
    else if (symbol == '*')
        apply_to_all('*', out, a, a_repeats, b, b_repeats, count);
    else if (symbol == '-')
        apply_to_all('-', out, a, a_repeats, b, b_repeats, count);
    else
        apply_to_all(symbol, out, a, a_repeats, b, b_repeats, count);
}

/* A float beyond int32 is a multiple of 256, so the 0 that it gives here is its low byte too. */
static inline __m256i low_bytes(const float *in)
{
    return _mm256_cvttps_epi32(_mm256_loadu_ps(in)) & _mm256_set1_epi32(UINT8_MAX);
}

size_t formula_floats_to_bytes_avx2(uint8_t *out, const float *in, size_t count)
{
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    size_t i = 0;
    for (; i + sizeof(__m256i) <= count; i += sizeof(__m256i), in += sizeof(__m256i)) {
        __m256i first = _mm256_packus_epi32(low_bytes(in), low_bytes(in + LANES));
        __m256i second = _mm256_packus_epi32(low_bytes(in + 2 * LANES), low_bytes(in + 3 * LANES));
        _mm256_storeu_si256((void *)(out + i),
                            _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second), order));
    }
    return i;
}
