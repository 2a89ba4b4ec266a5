/* Files are compressed by zlib, which is also the judge of damaged ones. */
#include <stdio.h>
#include <zlib.h>

#include "common/base/minmax.h"
#include "common/base/random.h"
#include "common/format/record_reader.h"
#include "common/format/tfrecord/record_frame.h"
#include "common/format/tfrecord/record_writer.h"
#include "tests/support/compressible.h"
#include "tests/support/scratch.h"

#define NAME "data"

enum {
    LIMIT_BYTES = 1 << 20
};

static const struct format_options tfrecords = {.format = &tfrecord_format};

static struct error err;

static struct bytes random_records(struct random *random, size_t count, size_t size_max)
{
    struct bytes framed = {0};
    for (size_t i = 0; i < count; i++) {
        size_t size = random_below(random, size_max + 1);
        uint8_t *payload = compressible_create(random, size);
        record_frame_append(&framed, (struct span){payload, size});
        free(payload);
    }
    return framed;
}

static void append_member(struct random *random, enum compression compression, struct span content,
                          struct bytes *out)
{
    static uint8_t extra[UINT16_MAX];
    z_stream z = {.next_in = (uint8_t *)content.data, .avail_in = (uInt)content.size};
    int window_bits = 9 + (int)random_below(random, 7) + (compression == COMPRESSION_GZIP ? 16 : 0);
    assert_int_equal(deflateInit2(&z, (int)random_below(random, 10), Z_DEFLATED, window_bits,
                                  1 + (int)random_below(random, 9),
                                  (int)random_below(random, Z_FIXED + 1)),
                     Z_OK);
    uint64_t fields = random_next(random);
    gz_header header = {.name = fields & 1 ? (uint8_t *)"part 0.tfrecord" : NULL,
                        .comment = fields & 2 ? (uint8_t *)"a comment" : NULL,
                        .extra = fields & 4 ? extra : NULL,
                        .extra_len = random_below(random, min_u64(content.size + 1, sizeof extra)),
                        .hcrc = (fields & 8) != 0};
    if (compression == COMPRESSION_GZIP)
        assert_int_equal(deflateSetHeader(&z, &header), Z_OK);
    z.avail_out = (uInt)(3 * content.size + 1000);
    z.next_out = bytes_extend(out, z.avail_out);
    assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
    out->size -= z.avail_out;
    deflateEnd(&z);
}

/* Members end anywhere, and may be empty. */
static struct bytes pack(struct random *random, enum compression compression, struct bytes framed,
                         size_t members)
{
    struct bytes packed = {0};
    if (compression == COMPRESSION_NONE) {
        bytes_append(&packed, framed.data, framed.size);
        return packed;
    }
    for (size_t at = 0; members-- > 0;) {
        size_t size = members ? random_below(random, framed.size - at + 1) : framed.size - at;
        append_member(random, compression, (struct span){size ? framed.data + at : NULL, size},
                      &packed);
        at += size;
    }
    return packed;
}

/* Frames again what is read. With `hop`, each record is read by a new reader from a mark. */
static enum status read_file(bool hop, struct bytes *framed)
{
    struct file *file;
    struct record_reader *reader;
    assert_ok(file_open(NAME, NULL, &file, &err), &err);
    assert_ok(record_reader_open(file, &tfrecords, NULL, LIMIT_BYTES, &reader, &err), &err);
    enum status st;
    for (uint64_t index = 0;; index++) {
        if (hop) {
            struct record_mark *mark = record_reader_mark(reader);
            assert_in_range(record_mark_bytes(mark), 1, 34 << 10);
            record_reader_close(reader);
            assert_ok(record_reader_open(file, &tfrecords, mark, LIMIT_BYTES, &reader, &err), &err);
            record_mark_destroy(mark);
        }
        struct record record;
        bool end;
        st = record_reader_next(reader, &record, &end, &err);
        if (st != STATUS_OK) {
            char place[100];
            snprintf(place, sizeof place, NAME ": record %zu at offset %zu: ", index, framed->size);
            assert_contains(err.message, place);
        }
        if (st != STATUS_OK || end)
            break;
        assert_int_equal(record.index, index);
        assert_int_equal(record.offset, framed->size);
        record_frame_append(framed, record.payload);
    }
    record_reader_close(reader);
    file_close(file);
    return st;
}

/* Whatever is read must be the front of `framed`, and on success the whole. */
static enum status read_and_compare(struct bytes framed, bool hop)
{
    struct bytes got = {0};
    enum status st = read_file(hop, &got);
    assert_true(st == STATUS_OK ? got.size == framed.size : got.size <= framed.size);
    if (got.data && framed.data)
        assert_memory_equal(got.data, framed.data, got.size);
    bytes_free(&got);
    return st;
}

static enum status read_content(const void *content, size_t size)
{
    scratch_write(NAME, content, size);
    struct bytes got = {0};
    enum status st = read_file(false, &got);
    bytes_free(&got);
    return st;
}

static bool zlib_accepts(struct bytes packed)
{
    uint8_t sink[4096];
    z_stream z = {.next_in = packed.data, .avail_in = (uInt)packed.size};
    int result = inflateInit2(&z, MAX_WBITS + 32);
    while (result == Z_OK) {
        z.next_out = sink;
        z.avail_out = sizeof sink;
        result = inflate(&z, Z_NO_FLUSH);
    }
    inflateEnd(&z);
    return result == Z_STREAM_END && z.avail_in == 0;
}

UNIT_TEST(the_crc_is_tensorflows)
{
    assert_int_equal(record_frame_crc("123456789", 9), 0xc78ab0e5);
}

UNIT_TEST(any_packing_reads_the_same_with_or_without_marks)
{
    static const size_t shapes[][2] = {{0, 0}, {1, 10}, {40, 0}, {300, 2000}, {4, 300000}};
    for (uint64_t seed = 0; seed < 90; seed++) {
        struct random random = {seed};
        const size_t *shape = shapes[seed % COUNT_OF(shapes)];
        enum compression compression = seed % 3;
        struct bytes framed = random_records(&random, shape[0], shape[1]);
        struct bytes packed = pack(&random, compression, framed, 1 + random_below(&random, 4));
        size_t padding = compression != COMPRESSION_NONE && seed % 2 ? 1 << seed % 17 : 0;
        memset(bytes_extend(&packed, padding), 0, padding);
        scratch_write(NAME, packed.data, packed.size);
        if (read_and_compare(framed, false) != STATUS_OK ||
            read_and_compare(framed, true) != STATUS_OK)
            unit_fail("seed %zu: %s", seed, err.message);
        bytes_free(&packed);
        bytes_free(&framed);
    }
}

UNIT_TEST(every_cut_of_a_compressed_file_is_an_error)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct random random = {seed};
        struct bytes framed = random_records(&random, 5, 150);
        struct bytes packed = pack(&random, COMPRESSION_GZIP + seed % 2, framed, 1);
        for (size_t size = 1; size < packed.size; size++) {
            scratch_write(NAME, packed.data, size);
            assert_fails(read_and_compare(framed, size % 2), &err, STATUS_BAD_DATA, "cut short");
        }
        bytes_free(&packed);
        bytes_free(&framed);
    }
}

UNIT_TEST(a_plain_file_may_end_only_between_records)
{
    struct bytes framed = {0};
    record_frame_append(&framed, (struct span){(const uint8_t *)"abcd", 4});
    record_frame_append(&framed, (struct span){(const uint8_t *)"efgh", 4});
    for (size_t size = 0; size <= framed.size; size++) {
        if (size % (framed.size / 2) == 0)
            assert_ok(read_content(framed.data, size), &err);
        else
            assert_fails(read_content(framed.data, size), &err, STATUS_BAD_DATA, "cut short");
    }
    bytes_free(&framed);
}

UNIT_TEST(a_flipped_bit_is_an_error_unless_zlib_finds_it_harmless)
{
    for (uint64_t seed = 0; seed < 9; seed++) {
        struct random random = {seed};
        enum compression compression = seed % 3;
        struct bytes framed = random_records(&random, 3, 150);
        struct bytes packed = pack(&random, compression, framed, 1);
        for (size_t bit = 0; bit < 8 * packed.size; bit++) {
            packed.data[bit / 8] ^= 1 << bit % 8;
            scratch_write(NAME, packed.data, packed.size);
            enum status expected = zlib_accepts(packed) ? STATUS_OK : STATUS_BAD_DATA;
            if (read_and_compare(framed, bit % 2) != expected)
                unit_fail("seed %zu, bit %zu: expected status %d", seed, bit, expected);
            packed.data[bit / 8] ^= 1 << bit % 8;
        }
        bytes_free(&packed);
        bytes_free(&framed);
    }
}

UNIT_TEST(damage_deep_in_a_large_file_is_found)
{
    struct random random = {1};
    struct bytes framed = random_records(&random, 300, 2000);
    for (size_t round = 0; round < 40; round++) {
        struct bytes packed = pack(&random, COMPRESSION_ZLIB, framed, 1);
        for (size_t at = random_below(&random, packed.size - 16), i = 0; i < 16; i++)
            packed.data[at + i] ^= 1 + random_below(&random, 255);
        scratch_write(NAME, packed.data, packed.size);
        assert_int_equal(read_and_compare(framed, false), STATUS_BAD_DATA);
        bytes_free(&packed);
    }
    bytes_free(&framed);
}

UNIT_TEST(garbage_after_the_last_member_is_an_error)
{
    static const char tails[][8] = {"\n", "garbage", "\0\0\0\0\0\0\1", "\x1f\x1f"};
    struct random random = {0};
    struct bytes framed = random_records(&random, 3, 100);
    for (size_t i = 0; i < 2 * COUNT_OF(tails); i++) {
        struct bytes packed = pack(&random, COMPRESSION_GZIP + i % 2, framed, 2);
        bytes_append(&packed, tails[i / 2], sizeof tails[0]);
        assert_fails(read_content(packed.data, packed.size), &err, STATUS_BAD_DATA, "garbage");
        bytes_free(&packed);
    }
    bytes_free(&framed);
}

UNIT_TEST(a_length_that_looks_like_a_magic_number_is_still_a_length)
{
    static const size_t lengths[] = {0x8b1f, 0x088b1f, 0x9c78, 0x0178, 0xda78, 0x1d08};
    static const uint8_t zeros[LIMIT_BYTES];
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct bytes framed = {0};
        record_frame_append(&framed, (struct span){zeros, lengths[i]});
        scratch_write(NAME, framed.data, framed.size);
        assert_ok(read_and_compare(framed, false), &err);
        bytes_free(&framed);
    }
}

UNIT_TEST(a_record_past_the_limit_is_refused_by_its_header)
{
    static const uint64_t lengths[] = {LIMIT_BYTES, LIMIT_BYTES + 1, 1ULL << 40, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint64_t header[] = {lengths[i], record_frame_crc(&lengths[i], sizeof lengths[i])};
        assert_fails(read_content(header, sizeof header), &err, i ? STATUS_LIMIT : STATUS_BAD_DATA,
                     i ? "--max_record_mb" : "cut short");
    }
}

UNIT_TEST(what_the_writer_writes_reads_back)
{
    for (enum compression compression = 0; compression <= COMPRESSION_ZLIB; compression++) {
        struct random random = {compression};
        struct bytes noise = random_records(&random, 10, 100000), framed = {0};
        struct output_file *file;
        assert_ok(output_file_create(NAME, &file, &err), &err);
        struct record_writer *writer = record_writer_create(file, compression);
        for (size_t size = noise.size; size > 0; size /= 3) {
            record_frame_append(&framed, (struct span){noise.data, size});
            assert_ok(record_writer_add(writer, (struct span){noise.data, size}, &err), &err);
        }
        assert_ok(record_writer_finish(writer, &err), &err);
        assert_ok(output_file_commit(file, &err), &err);
        record_writer_destroy(writer);
        output_file_destroy(file);
        assert_ok(read_and_compare(framed, false), &err);
        bytes_free(&framed);
        bytes_free(&noise);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_crc_is_tensorflows),
        scratch_unit_test(any_packing_reads_the_same_with_or_without_marks),
        scratch_unit_test(every_cut_of_a_compressed_file_is_an_error),
        scratch_unit_test(a_plain_file_may_end_only_between_records),
        scratch_unit_test(a_flipped_bit_is_an_error_unless_zlib_finds_it_harmless),
        scratch_unit_test(damage_deep_in_a_large_file_is_found),
        scratch_unit_test(garbage_after_the_last_member_is_an_error),
        scratch_unit_test(a_length_that_looks_like_a_magic_number_is_still_a_length),
        scratch_unit_test(a_record_past_the_limit_is_refused_by_its_header),
        scratch_unit_test(what_the_writer_writes_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
