#include "worker/read/map_rows.h"

#include <inttypes.h>
#include <string.h>

#include "common/array/budget.h"
#include "common/array/convert.h"
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/minmax.h"
#include "common/program/row.h"
#include "worker/engine/ops/read_file.h"

enum {
    /* Rows are stacked while they fit the processor's cache. */
    STACKED_ROWS_MAX = 64,
    STACKED_BYTES_MAX = 128 << 10,
    MISSES_MAX = 4, /* after which the function is taken to need its rows one by one */
};

/* One of the reply's columns, so far. */
struct growing_column {
    enum dtype dtype;
    struct bytes data;
    uint64_t *offsets; /* unless its rows have one size */
};

struct mapping {
    const struct read_request *request;
    const struct read_result *from;
    struct run_context context;
    struct file_access files;
    size_t stacked_rows;

    struct tensor *arguments, *results;
    bool *is_stacked;
    struct growing_column *columns;
    struct bad_records bad_records;
    size_t rows_done, rows_taken, rows_made; /* of all rows, of the sound ones, of the reply's */
    size_t bytes_made;
};

/* Arguments */

static enum status take_strings(const struct field *field, const struct column *column,
                                size_t first, size_t rows, struct tensor *out, struct error *err)
{
    struct span *next = out->data;
    for (size_t i = first; i < first + rows; i++) {
        struct span row = column_row(column, i);
        for (int64_t left = out->shape.dims[1]; left > 0; left--)
            *next++ = row_is_one_string(field) ? row : row_take_bytes(&row, row_take_count(&row));
    }
    return tensor_own_strings(out, err);
}

/* Integers stay as narrow as the cache has them. */
static enum status take_numbers(enum dtype type, const struct column *column, size_t first,
                                const struct tensor_shape *shape, struct tensor *out,
                                struct error *err)
{
    enum dtype from = column->dtype;
    bool is_narrow =
        type == DTYPE_INT64 && (from == DTYPE_UINT8 || from == DTYPE_INT16 || from == DTYPE_INT32);
    if (tensor_create(is_narrow ? from : type, shape, out, err) != STATUS_OK)
        return error_status(err);
    const struct converter converter = converter_make_plain(out->stored);
    out->type = type;
    return converter_run(&converter, out->data, column_row(column, first).data, from,
                         tensor_count(out))
               ? STATUS_OK
               : error_set(err, STATUS_BAD_DATA, "%s cannot hold a value", dtype_name(type));
}

static enum status take_transformed(const struct transform *transform, const struct column *column,
                                    size_t first, size_t rows, struct tensor *out,
                                    struct error *err)
{
    const struct transform_output *output = transform_output(transform);
    const struct tensor_shape shape = {2, {(int64_t)rows, output->elements}};
    if (!transform_has_finish(transform))
        return take_numbers(output->dtype, column, first, &shape, out, err);
    enum status st = tensor_create(DTYPE_FLOAT32, &shape, out, err);
    for (size_t i = 0; i < rows && st == STATUS_OK; i++)
        transform_finish(transform, (float *)out->data + i * output->elements,
                         column_row(column, first + i).data);
    return st;
}

/* Gives a field's values in the next rows, as [rows, values]. */
static enum status take_argument(const struct mapping *work, size_t index, size_t rows,
                                 struct tensor *out, struct error *err)
{
    const struct field *field = &work->request->program.fields[index];
    const struct transform *transform = transform_set_at(&work->request->transforms, index);
    const struct column *column = &work->from->columns[index];
    size_t first = work->rows_taken;
    if (transform)
        return take_transformed(transform, column, first, rows, out, err);
    struct tensor_shape shape = {2, {(int64_t)rows}};
    for (size_t i = 0; i < rows; i++) {
        struct row_extent extent;
        ASSERT(row_measure(field, column->dtype, column_row(column, first + i), &extent));
        if (i > 0 && (int64_t)extent.values != shape.dims[1])
            return error_set(err, STATUS_UNSUPPORTED, "its rows differ in length");
        shape.dims[1] = (int64_t)extent.values;
    }
    if (!field_has_strings(field))
        return take_numbers(field_stored_dtype(field), column, first, &shape, out, err);
    enum status st = tensor_create(DTYPE_STRING, &shape, out, err);
    return st == STATUS_OK ? take_strings(field, column, first, rows, out, err) : st;
}

/* Results */

static enum status check_result(const struct field *field, const struct tensor *result, size_t rows,
                                struct error *err)
{
    bool is_of_type = field_has_strings(field) || result->type == DTYPE_STRING
                          ? field_has_strings(field) && result->type == DTYPE_STRING
                          : dtype_size(result->type) == dtype_size(field->raw_dtype);
    if (is_of_type && field_takes_count(field, tensor_count(result) / rows))
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "result '%s' has %zu values of %s, which do not make %s of %u", field->feature,
                     tensor_count(result) / rows, dtype_name(result->type),
                     field->varying ? "items" : "a row", field->elements);
}

/* The column's dtype is the widest that its rows have come in. */
static void append_numbers(struct growing_column *column, const void *values, enum dtype dtype,
                           size_t count)
{
    const struct converter converter = converter_make_plain(column->dtype);
    size_t bytes = count * dtype_size(column->dtype);
    ASSERT(count == 0 ||
           converter_run(&converter, bytes_extend(&column->data, bytes), values, dtype, count));
}

static void widen(struct growing_column *column, enum dtype dtype, size_t rows)
{
    struct growing_column narrow = *column;
    *column = (struct growing_column){.dtype = dtype, .offsets = narrow.offsets};
    append_numbers(column, narrow.data.data, narrow.dtype,
                   narrow.data.size / dtype_size(narrow.dtype));
    for (size_t row = 1; column->offsets && row <= rows; row++)
        column->offsets[row] = column->offsets[row] / dtype_size(narrow.dtype) * dtype_size(dtype);
    bytes_free(&narrow.data);
}

static void append_strings(struct growing_column *column, const struct field *field,
                           const struct span *strings, size_t count)
{
    for (const struct span *string = strings; string < strings + count; string++) {
        if (!row_is_one_string(field))
            bytes_append(&column->data, &(uint64_t){string->size}, sizeof(uint64_t));
        bytes_append(&column->data, string->data, string->size);
    }
}

static void append_result(struct mapping *work, size_t index, size_t rows)
{
    const struct field *field = &program_columns(&work->request->program)[index];
    const struct tensor *result = &work->results[index];
    struct growing_column *column = &work->columns[index];
    enum dtype sent = result->stored != result->type ? result->stored : field_stored_dtype(field);
    if (work->rows_made == 0)
        column->dtype = sent;
    else if (dtype_size(sent) > dtype_size(column->dtype))
        widen(column, sent, work->rows_made);
    size_t count = tensor_count(result) / rows, before = column->data.size;
    for (size_t row = 0; row < rows; row++) {
        const void *values = (uint8_t *)result->data + row * count * dtype_size(result->stored);
        if (field_has_strings(field))
            append_strings(column, field, values, count);
        else
            append_numbers(column, values, sent, count);
        if (column->offsets)
            column->offsets[work->rows_made + row + 1] = column->data.size;
    }
    work->bytes_made += column->data.size - before;
}

/* Running */

static enum status run_function(struct mapping *work, size_t rows, struct error *err)
{
    const struct read_request *request = work->request;
    struct row_rng keys[STACKED_ROWS_MAX];
    for (size_t i = 0; i < rows; i++)
        keys[i] = row_rng_of(request->seed, request->pass.epoch, request->shard_index,
                             request->records[work->rows_done + i]);
    size_t count = request->program.field_count;
    for (size_t i = 0; i < count; i++) {
        struct tensor *argument = &work->arguments[i];
        if (take_argument(work, i, rows, argument, err) != STATUS_OK) {
            tensor_release_all(work->arguments, count);
            return error_wrap(err, "feature '%s'", request->program.fields[i].feature);
        }
        if (rows == 1)
            argument->shape = (struct tensor_shape){1, {argument->shape.dims[1]}};
    }
    work->context.rng.rows = keys;
    enum status st = function_run_rows(request->map->function, &work->context, work->arguments,
                                       rows > 1 ? work->is_stacked : NULL, count,
                                       rows > 1 ? rows : 0, work->results, err);
    work->context.rng.rows = NULL;
    return st;
}

/* Maps the next rows, which are sound: all of them, or none. */
static enum status map_some(struct mapping *work, size_t rows, struct error *err)
{
    const struct program *program = &work->request->program;
    enum status st = run_function(work, rows, err);
    if (st != STATUS_OK)
        return st;
    for (size_t i = 0; i < program->result_count && st == STATUS_OK; i++)
        st = check_result(&program_columns(program)[i], &work->results[i], rows, err);
    for (size_t i = 0; i < program->result_count && st == STATUS_OK; i++)
        append_result(work, i, rows);
    tensor_release_all(work->results, program->result_count);
    work->rows_made += st == STATUS_OK ? rows : 0;
    return st;
}

/* Only what every worker would find wrong with the record may be skipped. */
static enum status map_one(struct mapping *work, struct error *err)
{
    const struct read_request *request = work->request;
    enum status st = map_some(work, 1, err);
    if (st == STATUS_OK)
        return STATUS_OK;
    if (st == STATUS_INVALID || st == STATUS_UNSUPPORTED)
        err->status = STATUS_BAD_DATA;
    error_wrap(err, "%s: record %" PRIu64, request->file.path, request->records[work->rows_done]);
    if (err->status != STATUS_BAD_DATA || request->program.skip_corrupt == 0)
        return error_status(err);
    bad_records_add(&work->bad_records, (uint32_t)work->rows_done, err->message);
    return STATUS_OK;
}

static enum status map_all(struct mapping *work, int64_t deadline_ms, struct error *err)
{
    const struct bad_records *known = &work->from->bad_records;
    atomic_int *misses = &work->request->map->misses;
    size_t singles = 0; /* that are left of a failed stack */
    do {
        size_t passed = work->rows_done - work->rows_taken, rows = 1;
        size_t end = passed < known->count ? known->items[passed].row : work->from->rows;
        if (work->rows_done == end) {
            bad_records_add(&work->bad_records, (uint32_t)work->rows_done++,
                            known->items[passed].cause);
            continue;
        }
        if (singles == 0 && *misses < MISSES_MAX)
            rows = min_u64(work->stacked_rows, end - work->rows_done);
        if (rows > 1 && map_some(work, rows, err) != STATUS_OK) {
            ++*misses;
            singles = rows;
            continue;
        }
        if (rows > 1)
            *misses = 0;
        else if (map_one(work, err) != STATUS_OK)
            return error_status(err);
        singles -= singles > 0;
        work->rows_done += rows;
        work->rows_taken += rows;
    } while (work->rows_done == 0 ||
             (work->rows_done < work->from->rows && work->bytes_made < SHARD_READER_REPLY_BYTES &&
              clock_now_ms() < deadline_ms));
    return STATUS_OK;
}

static void begin(struct mapping *work)
{
    const struct program *program = &work->request->program;
    size_t row_bytes =
        max_u64(work->from->data.size / work->from->rows, program_result_bytes(program));
    work->stacked_rows = min_u64(1 + STACKED_BYTES_MAX / row_bytes, STACKED_ROWS_MAX);
    work->context.files = &work->files;
    work->arguments = ALLOC_ARRAY(struct tensor, program->field_count + program->result_count);
    work->results = work->arguments + program->field_count;
    work->is_stacked = memset(ALLOC_ARRAY(bool, program->field_count), true, program->field_count);
    work->columns = ALLOC_ARRAY(struct growing_column, program->result_count);
    for (size_t i = 0; i < program->result_count; i++) {
        work->columns[i].dtype = DTYPE_UINT8;
        if (!row_is_fixed(&program_columns(program)[i]))
            work->columns[i].offsets = ALLOC_ARRAY(uint64_t, work->from->rows + 1);
    }
}

/* Frees the rest of the work. */
static struct read_result finish(struct mapping *work)
{
    const struct program *program = &work->request->program;
    struct read_result to = {.rows = work->rows_done,
                             .columns = ALLOC_ARRAY(struct column, program->result_count),
                             .column_count = program->result_count,
                             .bad_records = work->bad_records};
    for (size_t i = 0; i < to.column_count; i++)
        to.data.capacity += protocol_column_padded(work->columns[i].data.size);
    to.data.data = alloc_bytes(to.data.capacity);
    for (size_t i = 0; i < to.column_count; i++) {
        struct growing_column *made = &work->columns[i];
        size_t row_bytes = program_columns(program)[i].elements * dtype_size(made->dtype);
        to.columns[i] = (struct column){made->dtype, work->rows_made, row_bytes, made->offsets,
                                        to.data.data + to.data.size};
        bytes_append(&to.data, made->data.data, made->data.size);
        bytes_append(&to.data, &(uint64_t){0}, protocol_column_padded(to.data.size) - to.data.size);
        bytes_free(&made->data);
    }
    free(work->columns);
    free(work->is_stacked);
    free(work->arguments);
    return to;
}

enum status map_rows(const struct read_request *request, const struct shard_reader *reader,
                     int64_t deadline_ms, struct read_result *result, struct error *err)
{
    if (!request->map || result->rows == 0)
        return STATUS_OK;
    struct mapping work = {.request = request,
                           .from = result,
                           .files = {.roots = shard_reader_roots(reader),
                                     .bytes_max = shard_reader_record_bytes_max(reader),
                                     .caller = request->caller}};
    begin(&work);
    budget_begin(request->map->bytes_max, "that --pipeline_mb allows it");
    enum status st = map_all(&work, deadline_ms, err);
    budget_end();
    struct read_result made = finish(&work);
    read_result_free(st == STATUS_OK ? result : &made);
    if (st == STATUS_OK)
        *result = made;
    return st;
}
