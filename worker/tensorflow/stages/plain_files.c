/* Stages that cut files into lines, or into records of one size. */
#include <inttypes.h>
#include <string.h>

#include "common/base/minmax.h"
#include "common/format/stream.h"
#include "worker/engine/ops/read_file.h"
#include "worker/tensorflow/stages/kinds.h"

struct cutting {
    struct stage stage;
    size_t next_file;
    const char *path;
    struct file *file;
    struct stream *stream;
    uint64_t next_record;
    struct bytes line;
};

/* Sets *piece, which holds until the next call, or leaves it without data at the file's end. */
typedef enum status cutter(struct cutting *cutting, struct span *piece, struct error *err);

static void close_file(struct cutting *cutting)
{
    stream_close(cutting->stream);
    file_close(cutting->file);
    cutting->stream = NULL;
    cutting->file = NULL;
}

static enum status open_next_file(struct cutting *cutting, struct error *err)
{
    const struct stage *stage = &cutting->stage;
    if (stage_file_name(stage, cutting->next_file++, &cutting->path, err) != STATUS_OK ||
        file_access_open(stage->pipeline->run.files, cutting->path, &cutting->file, err) !=
            STATUS_OK)
        return error_status(err);
    /* The only checksum is at the end, when it is too late to take back what was given. */
    if (stage->dataset->as.files.compression != COMPRESSION_NONE)
        file_fetch_twice(cutting->file, 1);
    cutting->stream = stream_open_as(cutting->file, stage->dataset->as.files.compression);
    cutting->next_record = 0;
    return STATUS_OK;
}

static enum status check_size(const struct cutting *cutting, uint64_t bytes, struct error *err)
{
    uint64_t most = engine_record_bytes_max(cutting->stage.pipeline->engine);
    if (bytes <= most)
        return STATUS_OK;
    return error_set(err, STATUS_LIMIT,
                     "the record is past the limit of %" PRIu64 " MiB; --max_record_mb raises it",
                     most >> 20);
}

/* TensorFlow drops every carriage return, wherever it stands. */
static void append_without_returns(struct bytes *line, struct span text)
{
    for (const uint8_t *found; (found = memchr(text.data, '\r', text.size));) {
        bytes_append(line, text.data, (size_t)(found - text.data));
        text = (struct span){found + 1, text.size - (size_t)(found + 1 - text.data)};
    }
    bytes_append(line, text.data, text.size);
}

static enum status cut_line(struct cutting *cutting, struct span *piece, struct error *err)
{
    struct span next = {0};
    const uint8_t *end = NULL;
    cutting->line.size = 0;
    do {
        if (stream_peek(cutting->stream, 1, &next, err) != STATUS_OK ||
            check_size(cutting, cutting->line.size, err) != STATUS_OK)
            return error_status(err);
        if (next.size == 0)
            break;
        end = memchr(next.data, '\n', next.size);
        size_t size = end ? (size_t)(end - next.data) : next.size;
        append_without_returns(&cutting->line, (struct span){next.data, size});
        stream_skip(cutting->stream, size + (end != NULL));
    } while (!end);
    if (end || cutting->line.size > 0)
        *piece = (struct span){cutting->line.size ? cutting->line.data : end, cutting->line.size};
    return STATUS_OK;
}

static enum status cut_fixed_record(struct cutting *cutting, struct span *piece, struct error *err)
{
    const struct dataset *dataset = cutting->stage.dataset;
    uint64_t size = (uint64_t)dataset->as.files.record_bytes;
    uint64_t footer = (uint64_t)dataset->as.files.footer_bytes;
    uint64_t header = cutting->next_record == 0 ? (uint64_t)dataset->as.files.header_bytes : 0;
    struct span next;
    if (check_size(cutting, max_u64(size, max_u64(header, footer)), err) != STATUS_OK ||
        stream_peek(cutting->stream, header + size + footer, &next, err) != STATUS_OK)
        return error_status(err);
    if (next.size >= header + size + footer) {
        *piece = (struct span){next.data + header, size};
        stream_skip(cutting->stream, header + size);
    } else if (next.size != header + footer) {
        return error_set(err, STATUS_INVALID,
                         "the file is no whole number of %" PRIu64
                         "-byte records, with its header and footer",
                         size);
    }
    return STATUS_OK;
}

static enum status next_piece(struct cutting *cutting, cutter *cut, struct element **out,
                              struct error *err)
{
    struct span piece = {0};
    while (!piece.data) {
        if (!cutting->stream && cutting->next_file == tensor_count(cutting->stage.dataset->tensors))
            return STATUS_OK;
        if (!cutting->stream && open_next_file(cutting, err) != STATUS_OK)
            return error_status(err);
        enum status st = cut(cutting, &piece, err);
        if (st != STATUS_OK) /* so that a later pass does not get the same bytes from memory */
            file_forget(cutting->file);
        if (!piece.data)
            close_file(cutting);
        if (st != STATUS_OK)
            return error_wrap(err, "%s: record %" PRIu64, cutting->path, cutting->next_record);
    }
    struct tensor tensor;
    if (tensor_create_strings(&(struct tensor_shape){0}, &piece, &tensor, err) != STATUS_OK)
        return error_status(err);
    *out = element_create(1);
    (*out)->parts[0] = tensor;
    (*out)->file = cutting->path;
    (*out)->record = cutting->next_record++;
    return STATUS_OK;
}

static enum status next_line(struct stage *stage, struct element **out, struct error *err)
{
    return next_piece((struct cutting *)stage, cut_line, out, err);
}

static enum status next_fixed_record(struct stage *stage, struct element **out, struct error *err)
{
    return next_piece((struct cutting *)stage, cut_fixed_record, out, err);
}

static void finish(struct stage *stage)
{
    close_file((struct cutting *)stage);
    bytes_free(&((struct cutting *)stage)->line);
}

const struct stage_kind lines_stage = {sizeof(struct cutting), .next = next_line, .finish = finish};
const struct stage_kind fixed_records_stage = {sizeof(struct cutting), .next = next_fixed_record,
                                               .finish = finish};
