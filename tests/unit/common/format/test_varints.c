#include <sys/mman.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/random.h"
#include "common/format/varints/varints.h"
#include "tests/support/unit.h"

enum {
    VALUES_MAX = 300
};

/* By the general decoder. */
static bool decode_slowly(struct span packed, struct bytes *values)
{
    while (packed.size > 0) {
        size_t before = packed.size;
        uint64_t value;
        if (!span_take_varint(&packed, &value) || value > 255 ||
            before - packed.size != (value < 128 ? 1U : 2U))
            return false;
        *bytes_extend(values, 1) = (uint8_t)value;
    }
    return true;
}

static struct bytes random_varints(struct random *random)
{
    struct bytes packed = {0};
    uint64_t least = random_below(random, 256);
    for (size_t count = random_below(random, VALUES_MAX); count > 0; count--)
        bytes_append_varint(&packed, least + random_below(random, 256 - least));
    if (packed.size > 0 && random_below(random, 3) == 0)
        packed.data[random_below(random, packed.size)] = (uint8_t)random_next(random);
    if (random_below(random, 8) == 0)
        bytes_append(&packed, "\x80", 1);
    return packed;
}

/* The input touches a page that cannot be read, at its front or at its back. */
static void check_level(enum cpu_level level)
{
    if (level > cpu_level())
        skip();
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    for (uint64_t seed = 0; seed < 20000; seed++) {
        struct bytes packed = random_varints(&(struct random){seed}), expected = {0};
        uint8_t *in = seed % 2 ? pages + page : pages + 2 * page - packed.size;
        if (packed.size > 0)
            memcpy(in, packed.data, packed.size);
        uint8_t *out = alloc_bytes(packed.size + VARINTS_SLACK_BYTES);
        size_t count;
        bool fits = varints_pick(level)((struct span){in, packed.size}, out, &count);
        assert_int_equal(fits, decode_slowly(bytes_span(&packed), &expected));
        if (fits) {
            assert_int_equal(count, expected.size);
            assert_memory_equal(out, expected.data, count);
        }
        free(out);
        bytes_free(&expected);
        bytes_free(&packed);
    }
    munmap(pages, 3 * page);
}

UNIT_TEST(plain)
{
    check_level(CPU_PLAIN);
}

UNIT_TEST(avx2)
{
    check_level(CPU_AVX2);
}

UNIT_TEST(avx512)
{
    if (varints_pick(CPU_AVX512) == varints_pick(CPU_AVX2))
        skip();
    check_level(CPU_AVX512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain),
        cmocka_unit_test(avx2),
        cmocka_unit_test(avx512),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
