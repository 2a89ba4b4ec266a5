/* Products and sums are rounded apart, with no FMA, to give the plain kernels' bits. */
#include <immintrin.h>
#include <string.h>

#include "worker/engine/image/pixels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

static void bytes_to_floats(float *out, const uint8_t *in, size_t count)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i values = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(in + i)));
        _mm256_storeu_ps(out + i, _mm256_cvtepi32_ps(values));
    }
    pixel_kernels_plain.bytes_to_floats(out + i, in + i, count - i);
}

/* NaN and what is too low become negative, which packing turns into 0. */
INLINE __m256i round_floats(const float *in)
{
    return _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(UINT8_MAX), _mm256_loadu_ps(in)));
}

INLINE __m256i pack_bytes(__m256i a, __m256i b, __m256i c, __m256i d)
{
    return _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
}

/* Packing works within each half, so it leaves groups of four bytes out of order. */
INLINE __m256i interleave_halves(__m256i groups)
{
    return _mm256_permutevar8x32_epi32(groups, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static void floats_to_bytes(uint8_t *out, const float *in, size_t count)
{
    size_t i = 0;
    for (; i + 32 <= count; i += 32) {
        __m256i bytes = pack_bytes(round_floats(in + i), round_floats(in + i + 8),
                                   round_floats(in + i + 16), round_floats(in + i + 24));
        _mm256_storeu_si256((void *)(out + i), interleave_halves(bytes));
    }
    pixel_kernels_plain.floats_to_bytes(out + i, in + i, count - i);
}

/* Five pixels at a time. The sixteenth byte belongs to a sixth, which must be there. */
static void reverse_triples(uint8_t *out, const uint8_t *in, size_t count)
{
    const __m128i reverse = _mm_setr_epi8(13, 14, 15, 10, 11, 12, 7, 8, 9, 4, 5, 6, 1, 2, 3, 0);
    for (; count > 5; count -= 5, out += 15) {
        __m128i last = _mm_loadu_si128((const void *)(in + 3 * count - 16));
        _mm_storeu_si128((void *)out, _mm_shuffle_epi8(last, reverse));
    }
    pixel_kernels_plain.reverse_triples(out, in, count);
}

/* The shuffles that pick a channel's bytes from each of three vectors of pixels. */
INLINE void pickers_of(size_t channel, size_t size, __m128i pickers[3])
{
    const __m128i of_bytes =
        _mm_setr_epi8(0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45);
    const __m128i of_floats =
        _mm_setr_epi8(0, 1, 2, 3, 12, 13, 14, 15, 24, 25, 26, 27, 36, 37, 38, 39);
    for (size_t i = 0; i < 3; i++) {
        __m128i indexes = _mm_add_epi8(size == 1 ? of_bytes : of_floats,
                                       _mm_set1_epi8((char)(channel * size - 16 * i)));
        pickers[i] = indexes | _mm_cmpgt_epi8(indexes, _mm_set1_epi8(15));
    }
}

static void split_triples(uint8_t *out, size_t apart, const uint8_t *in, size_t count, size_t size)
{
    size_t bytes = count * size / 16 * 16;
    for (size_t channel = 0; channel < 3; channel++) {
        __m128i pickers[3];
        pickers_of(channel, size, pickers);
        for (size_t i = 0; i < bytes; i += 16) {
            const __m128i *pixels = (const void *)(in + 3 * i);
            _mm_storeu_si128((void *)(out + channel * apart + i),
                             _mm_shuffle_epi8(_mm_loadu_si128(pixels), pickers[0]) |
                                 _mm_shuffle_epi8(_mm_loadu_si128(pixels + 1), pickers[1]) |
                                 _mm_shuffle_epi8(_mm_loadu_si128(pixels + 2), pickers[2]));
        }
    }
    pixel_kernels_plain.split_triples(out + bytes, apart, in + 3 * bytes, count - bytes / size,
                                      size);
}

/* 32 sums of weighted bytes. */
struct sums {
    __m256i a, b, c, d;
};

INLINE struct sums sums_start(void)
{
    __m256i half = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1));
    return (struct sums){half, half, half, half};
}

INLINE __m256i add_pairs(__m256i sum, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, weights));
}

INLINE __m256i sums_finish(struct sums sums)
{
    return pack_bytes(
        _mm256_srai_epi32(sums.a, WEIGHT_BITS), _mm256_srai_epi32(sums.b, WEIGHT_BITS),
        _mm256_srai_epi32(sums.c, WEIGHT_BITS), _mm256_srai_epi32(sums.d, WEIGHT_BITS));
}

INLINE __m256i blend_32_bytes(const uint8_t *first, size_t stride, const int16_t *weights,
                              size_t rows)
{
    const __m256i zero = _mm256_setzero_si256();
    struct sums sums = sums_start();
    for (size_t row = 0; row < rows; row += 2) {
        const uint8_t *in = first + row * stride;
        __m256i upper = _mm256_loadu_si256((const void *)in);
        __m256i lower = _mm256_loadu_si256((const void *)(row + 1 < rows ? in + stride : in));
        __m256i both = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + row));
        __m256i low = _mm256_unpacklo_epi8(upper, lower), high = _mm256_unpackhi_epi8(upper, lower);
        sums.a = add_pairs(sums.a, _mm256_unpacklo_epi8(low, zero), both);
        sums.b = add_pairs(sums.b, _mm256_unpackhi_epi8(low, zero), both);
        sums.c = add_pairs(sums.c, _mm256_unpacklo_epi8(high, zero), both);
        sums.d = add_pairs(sums.d, _mm256_unpackhi_epi8(high, zero), both);
    }
    return sums_finish(sums);
}

/* The last vector overlaps the one before it. */
INLINE void blend_long_rows(uint8_t *restrict out, const uint8_t *first, size_t stride,
                            const int16_t *weights, size_t rows, size_t count)
{
    size_t last = count - 32;
    for (size_t i = 0; i < last; i += 32)
        _mm256_storeu_si256((void *)(out + i), blend_32_bytes(first + i, stride, weights, rows));
    _mm256_storeu_si256((void *)(out + last), blend_32_bytes(first + last, stride, weights, rows));
}

static void blend_byte_rows(uint8_t *out, const uint8_t *first, size_t stride,
                            const int16_t *weights, size_t rows, size_t count)
{
    if (count < 32)
        pixel_kernels_plain.blend_byte_rows(out, first, stride, weights, rows, count);
    else if (rows == 2)
        blend_long_rows(out, first, stride, weights, 2, count);
    else
        blend_long_rows(out, first, stride, weights, rows, count);
}

/* Each half gets one pixel's two neighbours, which `spread` sets side by side for each channel. */
INLINE __m256i add_two_pixels(__m256i sum, const uint8_t *row, const uint32_t *offsets,
                              const int16_t *weights, __m256i spread)
{
    __m256i bytes =
        _mm256_loadu2_m128i((const void *)(row + offsets[1]), (const void *)(row + offsets[0]));
    return add_pairs(sum, _mm256_shuffle_epi8(bytes, spread),
                     _mm256_loadu_si256((const void *)weights));
}

/* Gives four bytes for each of eight pixels. */
INLINE __m256i blend_8_pixels(const uint8_t *row, const uint32_t *offsets, const int16_t *weights,
                              size_t pairs, size_t channels)
{
    const char next = (char)channels;
    const __m256i spread = _mm256_broadcastsi128_si256(_mm_setr_epi8(
        0, -1, next, -1, 1, -1, (char)(next + 1), -1, 2, -1, (char)(next + 2), -1, 3, -1, 7, -1));
    struct sums sums = sums_start();
    for (size_t pair = 0; pair < pairs; pair++, row += 2 * channels, weights += 64) {
        sums.a = add_two_pixels(sums.a, row, offsets, weights, spread);
        sums.b = add_two_pixels(sums.b, row, offsets + 2, weights + 16, spread);
        sums.c = add_two_pixels(sums.c, row, offsets + 4, weights + 32, spread);
        sums.d = add_two_pixels(sums.d, row, offsets + 6, weights + 48, spread);
    }
    return interleave_halves(sums_finish(sums));
}

/* The shuffle that keeps the first `channels` of every four bytes. */
static __m256i keep_mask_of(size_t channels)
{
    static const int8_t kept[4][16] = {
        {0, 4, 8, 12},
        {0, 1, 4, 5, 8, 9, 12, 13},
        {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    };
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)kept[channels - 1]));
}

INLINE void blend_columns(uint8_t *out, const uint8_t *row, struct byte_columns columns,
                          size_t pairs)
{
    const __m256i keep_mask = keep_mask_of(columns.channels);
    size_t group_bytes = COLUMN_GROUP * columns.channels, count = columns.width * columns.channels;
    for (size_t i = 0; i < count; i += group_bytes) {
        __m256i pixels =
            blend_8_pixels(row, columns.offsets, columns.weights, pairs, columns.channels);
        /* Each half is stored whole, so near the end of the row they go elsewhere first. */
        uint8_t spare[32], *to = count - i >= sizeof spare ? out + i : spare;
        pixels = _mm256_shuffle_epi8(pixels, keep_mask);
        _mm_storeu_si128((void *)to, _mm256_castsi256_si128(pixels));
        _mm_storeu_si128((void *)(to + group_bytes / 2), _mm256_extracti128_si256(pixels, 1));
        if (to == spare)
            memcpy(out + i, spare, count - i < group_bytes ? count - i : group_bytes);
        columns.offsets += COLUMN_GROUP;
        columns.weights += 64 * pairs;
    }
}

static void blend_byte_columns(uint8_t *out, const uint8_t *row, const struct byte_columns *columns)
{
    if (columns->channels > 4)
        pixel_kernels_plain.blend_byte_columns(out, row, columns);
    else if (columns->pairs == 1)
        blend_columns(out, row, *columns, 1);
    else if (columns->pairs == 2)
        blend_columns(out, row, *columns, 2);
    else
        blend_columns(out, row, *columns, columns->pairs);
}

static void blend_float_rows(float *out, const float *top, const float *bottom, float share,
                             size_t count)
{
    const __m256 shares = _mm256_set1_ps(share);
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 upper = _mm256_loadu_ps(top + i);
        __m256 step = _mm256_mul_ps(_mm256_sub_ps(_mm256_loadu_ps(bottom + i), upper), shares);
        _mm256_storeu_ps(out + i, _mm256_add_ps(upper, step));
    }
    pixel_kernels_plain.blend_float_rows(out + i, top + i, bottom + i, share, count - i);
}

/* Four channels at a time. Any too many are written over by the next pixel. */
INLINE void blend_pixels(float *out, const float *row, struct float_columns columns,
                         size_t channels)
{
    for (size_t x = 0; x < columns.width; x++, out += channels)
        for (size_t i = 0; i < channels; i += 4) {
            __m128 left = _mm_loadu_ps(row + columns.lefts[x] * channels + i);
            __m128 right = _mm_loadu_ps(row + columns.rights[x] * channels + i);
            __m128 step = _mm_mul_ps(_mm_sub_ps(right, left), _mm_set1_ps(columns.shares[x]));
            _mm_storeu_ps(out + i, _mm_add_ps(left, step));
        }
}

static void blend_float_columns(float *out, const float *row, const struct float_columns *columns)
{
    if (columns->channels == 3)
        blend_pixels(out, row, *columns, 3);
    else
        blend_pixels(out, row, *columns, columns->channels);
}

/* A pixel in each half. */
INLINE void widen_pixels(float *out, const uint8_t *row, struct float_columns columns,
                         size_t channels)
{
    const __m256i lefts =
        _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3) | _mm256_set1_epi32((int)0x80808000);
    const __m256i rights = _mm256_add_epi32(lefts, _mm256_set1_epi32((int)channels));
    for (size_t x = 0; x < columns.width; x += 2, out += 2 * channels) {
        __m256i bytes = _mm256_loadu2_m128i((const void *)(row + columns.lefts[x + 1] * channels),
                                            (const void *)(row + columns.lefts[x] * channels));
        __m256 left = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, lefts));
        __m256 right = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, rights));
        __m256 shares = _mm256_blend_ps(_mm256_set1_ps(columns.shares[x]),
                                        _mm256_set1_ps(columns.shares[x + 1]), 0xf0);
        __m256 pixels = left + (right - left) * shares;
        _mm_storeu_ps(out, _mm256_castps256_ps128(pixels));
        _mm_storeu_ps(out + channels, _mm256_extractf128_ps(pixels, 1));
    }
}

static void widen_byte_columns(float *out, const uint8_t *row, const struct float_columns *columns)
{
    if (columns->channels > 4)
        pixel_kernels_plain.widen_byte_columns(out, row, columns);
    else if (columns->channels == 3)
        widen_pixels(out, row, *columns, 3);
    else
        widen_pixels(out, row, *columns, columns->channels);
}

/* A coordinate on one axis of the source, for each of eight pixels. */
struct coordinates {
    __m256i before;             /* the index of the neighbour */
    __m256 to_before, to_after; /* the weights */
    bool inside;
};

INLINE struct coordinates coordinates_of(const float *m, __m256 x, float y, __m256 depth, float end)
{
    __m256 coordinate = (m[0] * x + m[1] * y + m[2]) / depth, before = _mm256_floor_ps(coordinate);
    __m256 inside = _mm256_and_ps(_mm256_cmp_ps(coordinate, _mm256_setzero_ps(), _CMP_GE_OQ),
                                  _mm256_cmp_ps(coordinate, _mm256_set1_ps(end), _CMP_LT_OQ));
    return (struct coordinates){_mm256_cvttps_epi32(before), before + 1 - coordinate,
                                coordinate - before, _mm256_movemask_ps(inside) == 0xff};
}

INLINE __m256 channel_of(__m256i pixels, int channel)
{
    return _mm256_cvtepi32_ps(_mm256_srli_epi32(pixels, 8 * channel) & _mm256_set1_epi32(0xff));
}

static bool warp_bytes(uint8_t *out, const struct image *from, const struct warp *warp, uint32_t y,
                       uint32_t x, bool truncates)
{
    int channels = (int)from->channels;
    /* Floats must hold the indices, and int32 the offsets. */
    if (channels > 4 || (from->width | from->height | x) >> 24 || from->height * from->stride >> 31)
        return false;
    const float *m = warp->m;
    __m256 xs = (float)x + _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7);
    __m256 depth = m[6] * xs + m[7] * (float)y + 1;
    int margin = (4 + channels - 1) / channels; /* four bytes are read for each neighbour */
    struct coordinates across =
        coordinates_of(m, xs, (float)y, depth, (float)((int)from->width - margin));
    struct coordinates down = coordinates_of(m + 3, xs, (float)y, depth, (float)from->height - 1);
    if (!across.inside || !down.inside)
        return false;
    __m256i offsets =
        _mm256_add_epi32(_mm256_mullo_epi32(down.before, _mm256_set1_epi32((int)from->stride)),
                         _mm256_mullo_epi32(across.before, _mm256_set1_epi32(channels)));
    const uint8_t *upper = from->data, *lower = upper + from->stride;
    __m256i a = _mm256_i32gather_epi32((const void *)upper, offsets, 1);
    __m256i b = _mm256_i32gather_epi32((const void *)(upper + channels), offsets, 1);
    __m256i c = _mm256_i32gather_epi32((const void *)lower, offsets, 1);
    __m256i d = _mm256_i32gather_epi32((const void *)(lower + channels), offsets, 1);
    __m256i pixels = _mm256_setzero_si256();
    for (int i = 0; i < channels; i++) {
        __m256 top = across.to_before * channel_of(a, i) + across.to_after * channel_of(b, i);
        __m256 bottom = across.to_before * channel_of(c, i) + across.to_after * channel_of(d, i);
        __m256 value = down.to_before * top + down.to_after * bottom;
        pixels |= _mm256_slli_epi32(_mm256_cvttps_epi32(value + (truncates ? 0 : 0.5F)), 8 * i);
    }
    uint8_t packed[32];
    pixels = _mm256_shuffle_epi8(pixels, keep_mask_of(from->channels));
    _mm256_storeu2_m128i((void *)(packed + 16), (void *)packed, pixels);
    for (size_t i = 0; i < from->channels; i++) {
        memcpy(out + 4 * i, packed + 4 * i, 4);
        memcpy(out + 4 * (from->channels + i), packed + 16 + 4 * i, 4);
    }
    return true;
}

const struct pixel_kernels pixel_kernels_avx2 = {
    .bytes_to_floats = bytes_to_floats,
    .floats_to_bytes = floats_to_bytes,
    .reverse_triples = reverse_triples,
    .split_triples = split_triples,
    .blend_byte_rows = blend_byte_rows,
    .blend_byte_columns = blend_byte_columns,
    .blend_float_rows = blend_float_rows,
    .blend_float_columns = blend_float_columns,
    .widen_byte_columns = widen_byte_columns,
    .warp_bytes = warp_bytes,
};
