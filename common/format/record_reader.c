#include "common/format/record_reader.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/record_frame.h"
#include "common/format/stream.h"

struct record_reader {
    struct file *file;
    struct stream *stream;
    uint64_t record_bytes_max;
    uint64_t index, offset; /* of the next record */
};

struct record_mark {
    struct stream_mark *stream;
    uint64_t index, offset;
};

enum status record_reader_open(struct file *file, const struct record_mark *mark,
                               uint64_t record_bytes_max, struct record_reader **out,
                               struct error *err)
{
    struct stream *stream;
    enum status st = stream_open(file, mark ? mark->stream : NULL, &stream, err);
    if (st == STATUS_BAD_DATA && file_doubt(file))
        st = stream_open(file, NULL, &stream, err);
    if (st != STATUS_OK)
        return st;
    struct record_reader *reader = ALLOC(struct record_reader);
    reader->file = file;
    reader->stream = stream;
    reader->record_bytes_max = min_u64(record_bytes_max, PTRDIFF_MAX);
    if (mark) {
        reader->index = mark->index;
        reader->offset = mark->offset;
    }
    *out = reader;
    return STATUS_OK;
}

void record_reader_close(struct record_reader *reader)
{
    if (!reader)
        return;
    stream_close(reader->stream);
    free(reader);
}

enum compression record_reader_compression(const struct record_reader *reader)
{
    return stream_compression(reader->stream);
}

uint64_t record_reader_file_offset(const struct record_reader *reader)
{
    return stream_file_offset(reader->stream);
}

static enum status explain_bad_header(const struct record_reader *reader, struct span next,
                                      struct record *record, struct error *err)
{
    const char *cause = next.size < RECORD_HEADER_BYTES
                            ? "the data is cut short inside a record's header"
                            : "the CRC of the record's length does not match";
    if (reader->index > 0)
        return error_set(err, STATUS_BAD_DATA, "%s", cause);
    const char *content = sniff_describe(next);
    if (!content)
        return error_set(err, STATUS_BAD_DATA, "not a TFRecord file, or a damaged one: %s", cause);
    record->damage = RECORD_DAMAGE_NONE;
    return error_set(err, STATUS_BAD_DATA, "not a TFRecord file: it is %s", content);
}

static enum status take_record(struct record_reader *reader, struct span next,
                               struct record *record, struct error *err)
{
    uint64_t length;
    if (next.size < RECORD_HEADER_BYTES || !record_frame_checks(next.data, sizeof length))
        return explain_bad_header(reader, next, record, err);
    memcpy(&length, next.data, sizeof length);
    if (length > reader->record_bytes_max)
        return error_set(err, STATUS_LIMIT,
                         "the record has %" PRIu64 " bytes, past the limit of %g MiB; "
                         "--max_record_mb raises it",
                         length, (double)reader->record_bytes_max / (1 << 20));

    size_t framed = RECORD_HEADER_BYTES + length + RECORD_FOOTER_BYTES;
    enum status st =
        next.size < framed ? stream_peek(reader->stream, framed, &next, err) : STATUS_OK;
    if (st != STATUS_OK)
        return st;
    if (next.size < framed)
        return error_set(err, STATUS_BAD_DATA,
                         "the data is cut short, after %zu of the record's %zu bytes", next.size,
                         framed);
    record->payload = (struct span){next.data + RECORD_HEADER_BYTES, length};
    stream_skip(reader->stream, framed);
    reader->offset += framed;
    reader->index++;
    if (record_frame_checks(record->payload.data, length))
        return STATUS_OK;
    record->damage = RECORD_DAMAGE_PAYLOAD;
    return error_set(err, STATUS_BAD_DATA,
                     "the CRC of the record's data does not match: the file is damaged");
}

static enum status read_record(struct record_reader *reader, struct record *record, bool *end,
                               struct error *err)
{
    struct span next;
    enum status st = stream_peek(reader->stream, RECORD_HEADER_BYTES, &next, err);
    *end = st == STATUS_OK && next.size == 0;
    if (*end)
        return STATUS_OK;
    record->index = reader->index;
    record->offset = reader->offset;
    record->damage = RECORD_DAMAGE_FRAMING;
    if (st == STATUS_OK)
        st = take_record(reader, next, record, err);
    if (st != STATUS_BAD_DATA)
        record->damage = RECORD_DAMAGE_NONE;
    return st == STATUS_OK ? STATUS_OK : record_error_wrap(err, file_path(reader->file), record);
}

/* From the start of the file, since the inflater may have taken in the bad bytes long before. */
static enum status come_back_to(struct record_reader *reader, const struct record *record,
                                struct error *err)
{
    struct stream *stream;
    if (stream_open(reader->file, NULL, &stream, err) != STATUS_OK)
        return error_status(err);
    stream_close(reader->stream);
    reader->stream = stream;
    reader->index = reader->offset = 0;
    enum status st = STATUS_OK;
    struct record passed;
    for (bool end = false; st == STATUS_OK && !end && reader->index < record->index;)
        st = read_record(reader, &passed, &end, err);
    return st;
}

enum status record_reader_next(struct record_reader *reader, struct record *record, bool *end,
                               struct error *err)
{
    enum status st = read_record(reader, record, end, err);
    if (st != STATUS_BAD_DATA || !file_doubt(reader->file))
        return st;
    record->damage = RECORD_DAMAGE_NONE;
    st = come_back_to(reader, record, err);
    return st == STATUS_OK ? read_record(reader, record, end, err) : st;
}

struct record_mark *record_reader_mark(const struct record_reader *reader)
{
    struct record_mark *mark = ALLOC(struct record_mark);
    *mark = (struct record_mark){stream_mark(reader->stream), reader->index, reader->offset};
    return mark;
}

size_t record_mark_bytes(const struct record_mark *mark)
{
    return sizeof *mark + stream_mark_bytes(mark->stream);
}

void record_mark_destroy(struct record_mark *mark)
{
    if (!mark)
        return;
    free(mark->stream);
    free(mark);
}

enum status record_error_wrap(struct error *err, const char *path, const struct record *record)
{
    return error_wrap(err, "%s: record %" PRIu64 " at offset %" PRIu64, path, record->index,
                      record->offset);
}
