#include "worker/read/transform_rows.h"

#include <inttypes.h>
#include <string.h>

#include "common/array/freelist.h"
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/minmax.h"
#include "worker/engine/text.h"

enum {
    STACKED_BYTES_MAX = 16 << 10
};

struct transforming {
    const struct read_request *request;
    const struct read_result *from;
    struct read_result to; /* its columns have room for all the sound rows */
    size_t rows_made;
    size_t *rows_ahead; /* of each field: its first sound rows, if made at once and in place */
    struct row_rng key;
    struct run_context context;
};

static const struct transform *transform_at(const struct transforming *work, size_t field)
{
    return transform_set_at(&work->request->transforms, field);
}

static void lay_out(struct transforming *work)
{
    struct read_result *to = &work->to;
    to->column_count = work->from->column_count;
    to->columns = alloc_copy(work->from->columns, to->column_count * sizeof *to->columns);
    size_t total = 0;
    for (size_t field = 0; field < to->column_count; field++) {
        struct column *column = &to->columns[field];
        const struct transform *transform = transform_at(work, field);
        if (transform)
            *column = (struct column){.dtype = transform_output(transform)->sent_dtype,
                                      .rows = column->rows,
                                      .row_bytes = transform_sent_bytes(transform)};
        if (column->offsets)
            column->offsets = alloc_copy(column->offsets, (column->rows + 1) * sizeof(uint64_t));
        total += protocol_column_padded(column_data_bytes(column));
    }
    uint8_t *next = alloc_bytes(total);
    to->data = (struct bytes){.data = next, .capacity = total};
    for (struct column *column = to->columns; column < to->columns + to->column_count; column++) {
        column->data = next;
        next += protocol_column_padded(column_data_bytes(column));
    }
}

static void copy_row(struct span row, struct column *to, size_t at)
{
    if (to->offsets)
        to->offsets[at + 1] = to->offsets[at] + row.size;
    if (row.size)
        memcpy((void *)column_row(to, at).data, row.data, row.size);
}

/* Stops before any stack that has a bad row. */
static size_t make_ahead(struct transforming *work, size_t field)
{
    const struct transform *transform = transform_at(work, field);
    if (!transform || !text_takes_rows(transform, &work->request->transforms.functions[field]))
        return 0;
    const struct column *from = &work->from->columns[field], *to = &work->to.columns[field];
    size_t done = 0;
    for (size_t rows; (rows = min_u64(STACKED_BYTES_MAX / to->row_bytes, from->rows - done)) > 1;
         done += rows)
        if (!text_run_rows(transform, &work->request->transforms.functions[field], &work->context,
                           column_row(from, done).data, from->dtype, rows,
                           to->data + done * to->row_bytes))
            break;
    return done;
}

static enum status make_row(struct transforming *work, size_t sound_row, uint64_t record,
                            struct error *err)
{
    const struct read_request *request = work->request;
    work->key = row_rng_of(request->seed, request->pass.epoch, request->shard_index, record);
    for (size_t field = 0; field < work->to.column_count; field++) {
        const struct column *from = &work->from->columns[field];
        struct column *to = &work->to.columns[field];
        const struct transform *transform = transform_at(work, field);
        if (sound_row < work->rows_ahead[field] && sound_row == work->rows_made)
            continue;
        if (!transform) {
            copy_row(column_row(from, sound_row), to, work->rows_made);
        } else if (text_run(transform, &request->transforms.functions[field], &work->context,
                            column_row(from, sound_row), from->dtype,
                            to->data + work->rows_made * to->row_bytes, err) != STATUS_OK) {
            if (err->status != STATUS_INVALID)
                err->status = STATUS_BAD_DATA; /* also a limit, or a format that is not decoded */
            return error_wrap(err, "%s: record %" PRIu64 ": feature '%s'", request->file.path,
                              record, request->program.fields[field].feature);
        }
    }
    work->rows_made++;
    return STATUS_OK;
}

static enum status make_rows(struct transforming *work, int64_t deadline_ms, struct error *err)
{
    const struct bad_records *known = &work->from->bad_records;
    struct read_result *to = &work->to;
    size_t passed = 0;
    do {
        uint32_t row = (uint32_t)to->rows;
        if (passed < known->count && known->items[passed].row == row) {
            bad_records_add(&to->bad_records, row, known->items[passed++].cause);
        } else if (make_row(work, row - passed, work->request->records[row], err) != STATUS_OK) {
            /* A worker sees only some of a file's images, so it is the client that counts. */
            if (work->request->program.skip_corrupt == 0 || err->status == STATUS_INVALID)
                return error_status(err);
            bad_records_add(&to->bad_records, row, err->message);
        }
    } while (++to->rows < work->from->rows && clock_now_ms() < deadline_ms);
    return STATUS_OK;
}

/* Closes the gaps that rows left out have made. */
static void pack(struct read_result *result, size_t rows)
{
    struct bytes *data = &result->data;
    for (size_t field = 0; field < result->column_count; field++) {
        struct column *column = &result->columns[field];
        column->rows = rows;
        uint8_t *place = data->data + data->size;
        size_t bytes = column_data_bytes(column), padded = protocol_column_padded(bytes);
        if (place != column->data)
            column->data = memmove(place, column->data, bytes);
        memset(place + bytes, 0, padded - bytes);
        data->size += padded;
    }
}

enum status transform_rows(const struct read_request *request, int64_t deadline_ms,
                           struct read_result *result, struct error *err)
{
    if (request->transforms.sent_bytes == 0 || result->rows == 0)
        return STATUS_OK;
    struct transforming work = {.request = request, .from = result};
    work.context.rng.rows = &work.key;
    work.context.rng.no_augment = request->no_augment;
    lay_out(&work);
    freelist_begin();
    work.rows_ahead = ALLOC_ARRAY(size_t, result->column_count);
    for (size_t field = 0; field < result->column_count; field++)
        work.rows_ahead[field] = make_ahead(&work, field);
    enum status st = make_rows(&work, deadline_ms, err);
    free(work.rows_ahead);
    freelist_end();
    if (st != STATUS_OK) {
        read_result_free(&work.to);
        return st;
    }
    pack(&work.to, work.rows_made);
    read_result_free(result);
    *result = work.to;
    return STATUS_OK;
}
