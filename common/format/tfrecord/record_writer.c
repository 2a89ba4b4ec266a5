#include "common/format/tfrecord/record_writer.h"

#include <zlib.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/tfrecord/record_frame.h"

enum {
    PIECE_BYTES = 64 << 10,
    GZIP_WRAPPER = 16, /* added to zlib's window bits */
};

struct record_writer {
    struct output_file *file;
    bool deflates;
    z_stream deflater;
    struct bytes pending;
    uint8_t packed[PIECE_BYTES];
};

struct record_writer *record_writer_create(struct output_file *file, enum compression compression)
{
    struct record_writer *writer = ALLOC(struct record_writer);
    writer->file = file;
    writer->deflates = compression != COMPRESSION_NONE;
    if (writer->deflates) {
        int window_bits = MAX_WBITS + (compression == COMPRESSION_GZIP ? GZIP_WRAPPER : 0);
        int result = deflateInit2(&writer->deflater, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits,
                                  MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
        ASSERT(result == Z_OK);
    }
    return writer;
}

void record_writer_destroy(struct record_writer *writer)
{
    if (!writer)
        return;
    if (writer->deflates)
        deflateEnd(&writer->deflater);
    bytes_free(&writer->pending);
    free(writer);
}

static enum status write_deflated(struct record_writer *writer, size_t size, bool last,
                                  struct error *err)
{
    z_stream *deflater = &writer->deflater;
    deflater->next_in = writer->pending.data;
    enum status st;
    do {
        uInt offered = (uInt)min_u64(size, PIECE_BYTES);
        deflater->avail_in = offered;
        deflater->next_out = writer->packed;
        deflater->avail_out = PIECE_BYTES;
        int result = deflate(deflater, last && offered == size ? Z_FINISH : Z_NO_FLUSH);
        ASSERT(result != Z_STREAM_ERROR);
        size -= offered - deflater->avail_in;
        st =
            output_file_write(writer->file, writer->packed, PIECE_BYTES - deflater->avail_out, err);
    } while (st == STATUS_OK && (size > 0 || deflater->avail_out == 0));
    return st;
}

static enum status write_pending(struct record_writer *writer, bool last, struct error *err)
{
    size_t size = writer->pending.size;
    writer->pending.size = 0;
    return writer->deflates ? write_deflated(writer, size, last, err)
                            : output_file_write(writer->file, writer->pending.data, size, err);
}

enum status record_writer_add(struct record_writer *writer, struct span payload, struct error *err)
{
    record_frame_append(&writer->pending, payload);
    return writer->pending.size >= PIECE_BYTES ? write_pending(writer, false, err) : STATUS_OK;
}

enum status record_writer_finish(struct record_writer *writer, struct error *err)
{
    enum status st = writer->pending.size ? write_pending(writer, false, err) : STATUS_OK;
    return st == STATUS_OK ? write_pending(writer, true, err) : st;
}
