/* The inflater against zlib, on what zlib and ISA-L write and on damaged copies of it. Every buffer
 * has just the size that the contract asks for, so that the sanitizer sees any step outside. */
#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/base/random.h"
#include "common/format/inflate/inflater.h"
#include "tests/support/compressible.h"
#include "tests/support/unit.h"

enum {
    OUTPUT_BYTES_MAX = 1 << 20
};

static struct bytes deflate_with_isal(struct span content)
{
    static struct isal_zstream z;
    struct bytes packed = {0};
    isal_deflate_stateless_init(&z);
    z.next_in = (uint8_t *)content.data;
    z.avail_in = (uint32_t)content.size;
    z.avail_out = (uint32_t)(2 * content.size + 1000);
    z.next_out = bytes_extend(&packed, z.avail_out);
    assert_int_equal(isal_deflate_stateless(&z), COMP_OK);
    packed.size = z.total_out;
    return packed;
}

/* In blocks of every type and of random sizes, some empty. */
static struct bytes deflate_with_zlib(struct random *random, struct span content)
{
    struct bytes packed = {0};
    z_stream z = {.next_in = (uint8_t *)content.data, .avail_out = 2 * content.size + 2000};
    z.next_out = bytes_extend(&packed, z.avail_out);
    assert_int_equal(deflateInit2(&z, 6, Z_DEFLATED, -MAX_WBITS, 1 + (int)random_below(random, 9),
                                  Z_DEFAULT_STRATEGY),
                     Z_OK);
    for (size_t pieces = random_below(random, 4); pieces > 0; pieces--) {
        z.avail_in = (uInt)random_below(random, content.size - z.total_in + 1);
        deflate(&z, (int)random_below(random, Z_FULL_FLUSH + 1));
        deflateParams(&z, (int)random_below(random, 10), (int)random_below(random, Z_FIXED + 1));
    }
    z.avail_in = (uInt)(content.size - z.total_in);
    assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
    packed.size = z.total_out;
    deflateEnd(&z);
    return packed;
}

struct outcome {
    enum inflate_result result;
    size_t size, input_used;
    uint8_t data[OUTPUT_BYTES_MAX + INFLATE_SLACK_BYTES];
};

static void inflate_with_zlib(struct span packed, struct outcome *outcome)
{
    z_stream z = {.next_in = (uint8_t *)packed.data,
                  .avail_in = (uInt)packed.size,
                  .next_out = outcome->data,
                  .avail_out = OUTPUT_BYTES_MAX};
    assert_int_equal(inflateInit2(&z, -MAX_WBITS), Z_OK);
    int result = inflate(&z, Z_SYNC_FLUSH);
    assert_true(z.avail_out > 0);
    outcome->result = result == Z_STREAM_END   ? INFLATE_DONE
                      : result == Z_DATA_ERROR ? INFLATE_DAMAGED
                                               : INFLATE_HUNGRY;
    outcome->size = z.total_out;
    outcome->input_used = z.total_in;
    inflateEnd(&z);
}

/* One call, by a new inflater, with a random share of the input and a random goal. */
static bool inflate_piece(struct random *random, enum cpu_level level, struct span packed,
                          struct inflate_block *block, size_t *bit, struct outcome *outcome)
{
    size_t left = packed.size - *bit / 8;
    size_t offered = min_u64(left, 1 + random_below(random, 1 << random_below(random, 18)));
    size_t history = min_u64(outcome->size, INFLATE_HISTORY_BYTES);
    size_t room = 1 + random_below(random, 1 << random_below(random, 18));
    uint8_t *input = alloc_copy(packed.data + *bit / 8, offered);
    uint8_t *window = alloc_bytes(history + room + INFLATE_SLACK_BYTES);
    memcpy(window, outcome->data + outcome->size - history, history);
    struct inflate_buffers buffers = {
        {input, offered}, *bit % 8, window, window + history, window + history + room};
    struct inflater *inflater = inflater_create(level);
    outcome->result = inflater_run(inflater, block, &buffers);
    size_t got = (size_t)(buffers.out - window) - history;
    assert_true(outcome->size + got <= sizeof outcome->data);
    memcpy(outcome->data + outcome->size, window + history, got);
    outcome->size += got;
    *bit = *bit / 8 * 8 + buffers.input_bit;
    inflater_destroy(inflater);
    free(window);
    free(input);
    return outcome->result == INFLATE_FULL || (outcome->result == INFLATE_HUNGRY && offered < left);
}

static void compare(uint64_t seed, enum cpu_level level, struct span packed)
{
    static struct outcome ours, zlibs;
    inflate_with_zlib(packed, &zlibs);
    struct random random = {seed};
    struct inflate_block block = {0};
    size_t bit = 0;
    for (ours.size = 0; inflate_piece(&random, level, packed, &block, &bit, &ours);)
        continue;
    /* Damage in the very last bits may pass for a cut, and the other way round. */
    bool same_end = ours.result == zlibs.result ||
                    (ours.result != INFLATE_DONE && zlibs.result != INFLATE_DONE &&
                     packed.size - bit / 8 < 400);
    if (!same_end || ours.size != zlibs.size || memcmp(ours.data, zlibs.data, ours.size) != 0 ||
        (ours.result == INFLATE_DONE && (bit + 7) / 8 != zlibs.input_used))
        unit_fail("seed %zu: result %d after %zu bytes, but zlib has %d after %zu", seed,
                  ours.result, ours.size, zlibs.result, zlibs.size);
}

static void check_level(enum cpu_level level)
{
    if (level > cpu_level())
        skip();
    const char *rounds = getenv("MILLRACE_INFLATE_ROUNDS");
    for (uint64_t seed = 0; seed < (rounds ? strtoull(rounds, NULL, 10) : 300); seed++) {
        struct random random = {random_derive(seed, level)};
        size_t size = random_below(&random, 2 << random_below(&random, 18));
        uint8_t *content = compressible_create(&random, size);
        struct bytes packed = seed % 5 ? deflate_with_zlib(&random, (struct span){content, size})
                                       : deflate_with_isal((struct span){content, size});
        compare(seed, level, bytes_span(&packed));
        compare(seed, level, (struct span){packed.data, random_below(&random, packed.size)});
        for (size_t flips = 0; flips < 8; flips++) {
            size_t bit = random_below(&random, 8 * min_u64(packed.size, flips % 2 ? 80 : SIZE_MAX));
            packed.data[bit / 8] ^= 1 << bit % 8;
            compare(seed, level, bytes_span(&packed));
            packed.data[bit / 8] ^= 1 << bit % 8;
        }
        bytes_free(&packed);
        free(content);
    }
}

UNIT_TEST(plain_agrees_with_zlib)
{
    check_level(CPU_PLAIN);
}

UNIT_TEST(avx2_agrees_with_zlib)
{
    check_level(CPU_AVX2);
}

static void put_bits(struct bytes *packed, size_t *bit, unsigned value, unsigned count,
                     bool is_code)
{
    for (unsigned i = 0; i < count; i++, ++*bit) {
        if (*bit % 8 == 0)
            *bytes_extend(packed, 1) = 0;
        packed->data[*bit / 8] |= (value >> (is_code ? count - 1 - i : i) & 1) << *bit % 8;
    }
}

/* For a code whose 16 symbols have, by rank, the lengths 1 to 15 and 15 again. */
static void put_symbol(struct bytes *packed, size_t *bit, unsigned rank)
{
    unsigned length = rank < 15 ? rank + 1 : 15;
    put_bits(packed, bit, (1U << length) - (rank < 15 ? 2 : 1), length, true);
}

/* Compressors give long codes only to rare symbols, and stop short of the longest distance. Here
 * codes of every length, with the most extra bits, follow one another at random. */
UNIT_TEST(the_widest_symbols_agree_with_zlib)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct random random = {seed};
        static const unsigned literals_and_lengths[16] = {284, 257, 0,   265, 1,   272, 285, 2,
                                                          269, 3,   270, 4,   281, 5,   256, 283};
        static const unsigned extra_bits[16] = {5, 0, 0, 1, 0, 2, 0, 0, 2, 0, 2, 0, 5, 0, 0, 5};
        static const unsigned distances[16] = {0,  1,  2,  5, 8, 9, 10, 20,
                                               28, 27, 26, 3, 4, 7, 25, 29};
        uint8_t lengths[286 + 30] = {0};
        for (unsigned rank = 0; rank < 16; rank++)
            lengths[literals_and_lengths[rank]] = lengths[286 + distances[rank]] =
                (uint8_t)min_u64(rank + 1, 15);
        struct bytes packed = {0};
        bytes_append(&packed, "\0\0\x80\xff\x7f", 5); /* a stored block of a full history */
        for (size_t i = 0; i < INFLATE_HISTORY_BYTES; i++)
            *bytes_extend(&packed, 1) = (uint8_t)random_next(&random);
        size_t bit = 8 * packed.size;
        put_bits(&packed, &bit, 5 | 29 << 3 | 29 << 8 | 15 << 13, 17, false); /* last, dynamic */
        for (unsigned i = 0; i < 19; i++)
            put_bits(&packed, &bit, i < 3 ? 0 : 4, 3, false); /* a length is its own 4-bit code */
        for (size_t i = 0; i < sizeof lengths; i++)
            put_bits(&packed, &bit, lengths[i], 4, true);
        for (size_t i = 0; i < 3000; i++) {
            unsigned rank = (15 + random_below(&random, 15)) % 16, far = random_below(&random, 16);
            put_symbol(&packed, &bit, rank);
            if (literals_and_lengths[rank] < 256)
                continue;
            put_bits(&packed, &bit, random_next(&random), extra_bits[rank], false);
            put_symbol(&packed, &bit, far);
            put_bits(&packed, &bit, i % 2 ? ~0U : random_next(&random),
                     distances[far] < 4 ? 0 : distances[far] / 2 - 1, false);
        }
        put_symbol(&packed, &bit, 14);
        static struct outcome zlibs;
        inflate_with_zlib(bytes_span(&packed), &zlibs);
        assert_int_equal(zlibs.result, INFLATE_DONE);
        compare(seed, seed % 2 ? cpu_level() : CPU_PLAIN, bytes_span(&packed));
        bytes_free(&packed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_agrees_with_zlib),
        cmocka_unit_test(avx2_agrees_with_zlib),
        cmocka_unit_test(the_widest_symbols_agree_with_zlib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
