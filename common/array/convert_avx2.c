#include <immintrin.h>

#include "common/array/convert.h"

/* Multiplies by the reciprocal and corrects by the remainder, which is several times faster than
 * dividing. converter_make checks that it gives the very same floats for this divisor. */
void convert_bytes_to_floats_avx2(float *out, const uint8_t *in, size_t count, float divisor)
{
    const __m256 by = _mm256_set1_ps(divisor), reciprocal = _mm256_set1_ps(1 / divisor);
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 value =
            _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(in + i))));
        __m256 guess = _mm256_mul_ps(value, reciprocal);
        __m256 remainder = _mm256_fnmadd_ps(guess, by, value);
        _mm256_storeu_ps(out + i, _mm256_fmadd_ps(remainder, reciprocal, guess));
    }
    for (; i < count; i++)
        out[i] = (float)in[i] / divisor;
}
