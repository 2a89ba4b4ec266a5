/* TFRecord files, plain, GZIP and ZLIB. The stream and the record reader must give what zlib gives,
 * and fail where it fails. From a restart mark they must give the same, and the same message. */
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/record_reader.h"
#include "common/format/stream.h"
#include "common/format/tfrecord/record_frame.h"
#include "tests/fuzz/support/input.h"
#include "tests/fuzz/support/workspace.h"
#include "tests/fuzz/support/zlib_oracle.h"
#include "tests/fuzz/target.h"
#include "tests/support/compressible.h"

enum {
    RECORD_BYTES_MAX = 256 << 10,
    UNPACKER_INPUT_BYTES = 32 << 10,
    FRAME_BYTES = RECORD_HEADER_BYTES + RECORD_FOOTER_BYTES,
};

static const struct format_options tfrecords = {.format = &tfrecord_format};

/* The steps by which the rest of the input becomes a file, in order. */
enum {
    MEND_RECORDS = 1,
    REPEAT = 2, /* to outgrow the stream's buffer */
    PACK_GZIP = 4,
    PACK_ZLIB = 8,
    DAMAGE = 16,
    MEND_MEMBERS = 32,
    STRADDLE = 64, /* puts the end of the unpacker's first read at the spot */
};

struct choices {
    uint8_t steps, style, cpu, repeats;
    uint16_t spot; /* in the file */
    uint16_t mark; /* in the content */
};

struct expected {
    struct bytes content;
    bool whole;
};

static void put_crc(uint8_t *data, size_t size)
{
    uint32_t crc = record_frame_crc(data, size);
    memcpy(data + size, &crc, sizeof crc);
}

static void mend_records(struct bytes *content)
{
    uint64_t length;
    for (size_t at = 0; content->size - at >= FRAME_BYTES; at += FRAME_BYTES + length) {
        memcpy(&length, content->data + at, sizeof length);
        put_crc(content->data + at, sizeof length);
        if (length > content->size - at - FRAME_BYTES)
            return;
        put_crc(content->data + at + RECORD_HEADER_BYTES, length);
    }
}

/* Puts in front an empty member, padded out by its extra field. */
static void straddle(struct bytes *file, size_t spot)
{
    static const uint8_t header[10] = {0x1f, 0x8b, 8, 4}, body_and_trailer[10] = {3};
    uint16_t extra = UNPACKER_INPUT_BYTES - sizeof header - sizeof extra - sizeof body_and_trailer -
                     min_u64(spot, UNPACKER_INPUT_BYTES / 2);
    struct bytes longer = {0};
    bytes_append(&longer, header, sizeof header);
    bytes_append(&longer, &extra, sizeof extra);
    memset(bytes_extend(&longer, extra), 'x', extra);
    bytes_append(&longer, body_and_trailer, sizeof body_and_trailer);
    bytes_append(&longer, file->data, file->size);
    bytes_free(file);
    *file = longer;
}

static struct bytes make_file(const struct choices *choices, struct span body)
{
    struct bytes file = bytes_exactly(body);
    for (size_t i = 0; choices->steps & REPEAT && i < choices->repeats; i++)
        bytes_append(&file, body.data, file.size < RECORD_BYTES_MAX ? body.size : 0);
    if (choices->steps & MEND_RECORDS)
        mend_records(&file);
    if (choices->steps & (PACK_GZIP | PACK_ZLIB)) {
        struct bytes packed = {0};
        oracle_pack(&packed, choices->steps & PACK_GZIP ? COMPRESSION_GZIP : COMPRESSION_ZLIB,
                    choices->style, bytes_span(&file));
        bytes_free(&file);
        file = packed;
    }
    size_t spot = choices->spot % (file.size + 1);
    if (choices->steps & DAMAGE && choices->style & 32)
        file.size = spot;
    else if (choices->steps & DAMAGE && spot < file.size)
        file.data[spot] ^= 1 << choices->mark % 8;
    if (choices->steps & MEND_MEMBERS)
        oracle_mend(&file);
    if (choices->steps & STRADDLE && sniff_compression(bytes_span(&file)) == COMPRESSION_GZIP)
        straddle(&file, spot);
    return file;
}

/* Reads on from byte `at` of the content, up to `until` or as far as it can. */
static enum status read_stream(struct stream *stream, const struct expected *expected, size_t at,
                               size_t until, struct error *err)
{
    while (at < until) {
        struct span next;
        enum status st = stream_peek(stream, 1, &next, err);
        if (st != STATUS_OK || next.size == 0) {
            ASSERT(at == expected->content.size && (st == STATUS_OK) == expected->whole);
            return st;
        }
        next.size = min_u64(next.size, until - at);
        ASSERT(next.size <= expected->content.size - at);
        ASSERT(memcmp(next.data, expected->content.data + at, next.size) == 0);
        stream_skip(stream, next.size);
        at += next.size;
    }
    return STATUS_OK;
}

static void check_stream(struct file *file, const struct expected *expected, size_t middle)
{
    struct error first = {0}, second = {0};
    struct stream *stream;
    ASSERT(stream_open(file, NULL, &stream, &first) == STATUS_OK);
    read_stream(stream, expected, 0, middle, &first);
    struct stream_mark *mark = stream_mark(stream);
    read_stream(stream, expected, middle, SIZE_MAX, &first);
    stream_close(stream);

    ASSERT(stream_open(file, mark, &stream, &second) == STATUS_OK);
    read_stream(stream, expected, middle, SIZE_MAX, &second);
    ASSERT(strcmp(first.message, second.message) == 0);
    stream_close(stream);
    free(mark);
}

/* Whether a whole record, with a length that can be trusted, starts at that offset. */
static bool find_payload(struct span content, size_t offset, struct span *payload)
{
    if (content.size - offset < FRAME_BYTES)
        return false;
    uint64_t length;
    memcpy(&length, content.data + offset, sizeof length);
    *payload = (struct span){content.data + offset + RECORD_HEADER_BYTES, length};
    return record_frame_checks(content.data + offset, sizeof length) &&
           length <= min_u64(RECORD_BYTES_MAX, content.size - offset - FRAME_BYTES);
}

/* Reads the record that `place` names, and moves that on. False at the end, or at a failure that
 * cannot be read past. */
static bool read_record(struct record_reader *reader, const struct expected *expected,
                        struct record *place, struct error *err)
{
    struct record record;
    struct span payload;
    bool end;
    enum status st = record_reader_next(reader, &record, &end, err);
    ASSERT(end == (expected->whole && place->offset == expected->content.size));
    if (end)
        return false;
    ASSERT(record.index == place->index && record.offset == place->offset);
    if (!find_payload(bytes_span(&expected->content), place->offset, &payload)) {
        ASSERT(st != STATUS_OK && record.damage != RECORD_DAMAGE_PAYLOAD);
        return false;
    }
    if (record_frame_checks(payload.data, payload.size))
        ASSERT(st == STATUS_OK && spans_equal(record.payload, payload));
    else
        ASSERT(st == STATUS_BAD_DATA && record.damage == RECORD_DAMAGE_PAYLOAD);
    place->index++;
    place->offset += FRAME_BYTES + payload.size;
    return true;
}

static bool check_records(struct file *file, const struct expected *expected, size_t middle)
{
    struct error first = {0}, second = {0};
    struct record_reader *reader;
    struct record place = {0};
    ASSERT(record_reader_open(file, &tfrecords, NULL, RECORD_BYTES_MAX, &reader, &first) ==
           STATUS_OK);
    bool more = true;
    while (more && place.offset < middle)
        more = read_record(reader, expected, &place, &first);
    struct record_mark *mark = record_reader_mark(reader);
    struct record marked = place;
    if (more)
        second = first;
    while (more && read_record(reader, expected, &place, &first))
        continue;
    record_reader_close(reader);

    ASSERT(record_reader_open(file, &tfrecords, mark, RECORD_BYTES_MAX, &reader, &second) ==
           STATUS_OK);
    while (read_record(reader, expected, &marked, &second))
        continue;
    ASSERT(strcmp(first.message, second.message) == 0);
    record_reader_close(reader);
    record_mark_destroy(mark);
    return first.status == STATUS_OK;
}

bool target_run(struct span input)
{
    struct choices choices;
    if (input.size < sizeof choices)
        return false;
    memcpy(&choices, input.data, sizeof choices);
    input_choose_cpu(choices.cpu);
    struct bytes stored = make_file(
        &choices, (struct span){input.data + sizeof choices, input.size - sizeof choices});
    struct expected expected = {0};
    enum oracle_verdict verdict = oracle_unpack(bytes_span(&stored), &expected.content);
    expected.whole = verdict == ORACLE_SOUND;

    bool sound = false;
    if (verdict != ORACLE_TOO_LARGE) {
        struct error err;
        struct file *file;
        const char *path = workspace_write("records", bytes_span(&stored));
        ASSERT(file_open(path, NULL, &file, &err) == STATUS_OK);
        size_t middle = expected.content.size * choices.mark / UINT16_MAX;
        check_stream(file, &expected, middle);
        sound = check_records(file, &expected, middle);
        file_close(file);
    }
    bytes_free(&expected.content);
    bytes_free(&stored);
    return sound;
}

static struct bytes sample_records(uint64_t seed, size_t count, size_t size)
{
    struct random random = {seed};
    struct bytes content = {0};
    uint8_t *data = compressible_create(&random, count * size);
    for (size_t i = 0; i < count; i++)
        record_frame_append(&content, (struct span){data + i * size, size - i});
    free(data);
    return content;
}

static struct bytes begin_seed(uint8_t steps, uint8_t style)
{
    struct bytes seed = {0};
    struct choices choices = {steps, style, style, UINT8_MAX, 100, UINT16_MAX / 2};
    bytes_append(&seed, &choices, sizeof choices);
    return seed;
}

/* An empty member with an extra field, a name, a comment and a CRC of its header. */
static const char full_header[] = "\x1f\x8b\x08\x1e\0\0\0\0\0\3\2\0xxname\0comment\0\x77\x9e"
                                  "\3\0\0\0\0\0\0\0\0\0";

static void add_packed_seed(target_seed_fn *add, uint8_t style, struct span content)
{
    enum compression compression = style % 3 ? COMPRESSION_GZIP : COMPRESSION_ZLIB;
    struct bytes seed = begin_seed(MEND_MEMBERS | (style % 2 ? STRADDLE : 0), style);
    size_t cut = style % 5 ? content.size : content.size / 2;
    oracle_pack(&seed, compression, style, (struct span){content.data, cut});
    if (cut < content.size) {
        bytes_append(&seed, "\0", 2);
        if (compression == COMPRESSION_GZIP)
            bytes_append(&seed, full_header, sizeof full_header - 1);
        oracle_pack(&seed, compression, style,
                    (struct span){content.data + cut, content.size - cut});
    }
    add(&seed);
}

void target_seeds(target_seed_fn *add)
{
    static const uint8_t steps[] = {0, MEND_RECORDS, REPEAT, MEND_RECORDS | PACK_ZLIB,
                                    MEND_RECORDS | REPEAT | PACK_GZIP};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct bytes seed = begin_seed(steps[i], 0), content = sample_records(i, 3, 200);
        bytes_append(&seed, content.data, content.size);
        bytes_free(&content);
        add(&seed);
    }
    for (uint8_t style = 0; style < 20; style++) {
        struct bytes content = sample_records(style, 3, style % 4 == 2 ? 16000 : 40U << style % 5);
        add_packed_seed(add, style, bytes_span(&content));
        bytes_free(&content);
    }
}
