#include "common/format/hdf5/rows.h"

#include <inttypes.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/hdf5/chunks.h"

enum {
    /* A filtered chunk can only be decoded whole, so its band is kept for the rows that follow. A
     * larger one is decoded again for each part of this size. */
    BAND_BYTES_MAX = 256 << 20,
    PIECE_BYTES_MAX = 4 << 20,      /* for the rest */
    VARYING_ROW_BYTES_LEAST = 1024, /* keeps a piece of them to 4,096 rows */
};

struct hdf5_rows {
    struct hdf5_dataset dataset;
    struct hdf5_chunk *chunks;
    size_t row_bytes;
    uint64_t row_bytes_max;

    /* The piece at hand has either values, or damage that need not be found again for each row. */
    uint64_t first, count;
    struct bytes values;
    struct span *varying; /* its rows, if they vary */
    char *damage;
};

static enum status check_size(const struct hdf5_rows *rows, const struct file *file, size_t bytes,
                              struct error *err)
{
    if (bytes <= rows->row_bytes_max)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "%s: dataset '%s' has rows of %zu bytes, past the limit of %g MiB; "
                     "--max_record_mb raises it",
                     file_path(file), rows->dataset.name, bytes,
                     (double)rows->row_bytes_max / (1 << 20));
}

enum status hdf5_rows_open(struct file *file, const char *name, uint64_t row_bytes_max,
                           struct string_list *sources, struct hdf5_rows **out, struct error *err)
{
    struct hdf5_rows *rows = ALLOC(struct hdf5_rows);
    const struct hdf5_dataset *dataset = &rows->dataset;
    rows->row_bytes_max = row_bytes_max;
    enum status st = hdf5_locate(file, name, &rows->dataset, &rows->chunks, sources, err);
    if (st == STATUS_OK && hdf5_rows_vary(dataset)) {
        /* Values of varying length are never compressed, so this bounds their mean. */
        rows->row_bytes =
            max_u64(VARYING_ROW_BYTES_LEAST, file_info(file).size / (dataset->shape[0] + 1));
    } else if (st == STATUS_OK) {
        rows->row_bytes = hdf5_row_values(dataset) * dataset->type.size;
        st = check_size(rows, file, rows->row_bytes, err);
    }
    if (st == STATUS_OK)
        *out = rows;
    else
        hdf5_rows_close(rows);
    return st;
}

static void drop_piece(struct hdf5_rows *rows)
{
    bytes_free(&rows->values);
    free(rows->varying);
    free(rows->damage);
    rows->varying = NULL;
    rows->damage = NULL;
    rows->count = 0;
}

void hdf5_rows_close(struct hdf5_rows *rows)
{
    if (!rows)
        return;
    drop_piece(rows);
    free(rows->chunks);
    free(rows);
}

const struct hdf5_dataset *hdf5_rows_dataset(const struct hdf5_rows *rows)
{
    return &rows->dataset;
}

size_t hdf5_rows_row_bytes(const struct hdf5_rows *rows)
{
    return rows->row_bytes;
}

size_t hdf5_rows_memory(const struct hdf5_rows *rows)
{
    size_t chunks = rows->chunks ? hdf5_chunk_count(&rows->dataset) : 0;
    return sizeof *rows + chunks * sizeof *rows->chunks + rows->values.capacity +
           (rows->varying ? rows->count * sizeof *rows->varying : 0);
}

static bool holds(const struct hdf5_rows *rows, uint64_t row)
{
    return row - rows->first < rows->count;
}

static void choose_piece(struct hdf5_rows *rows, uint64_t row, uint64_t end)
{
    const struct hdf5_dataset *dataset = &rows->dataset;
    uint64_t band = dataset->chunk[0], most = max_u64(1, PIECE_BYTES_MAX / rows->row_bytes);
    rows->first = row;
    if (band > 0 && dataset->filter_count > 0 && !hdf5_rows_vary(dataset)) {
        most = max_u64(1, BAND_BYTES_MAX / rows->row_bytes);
        rows->first = row - row % band % most;
        end = dataset->shape[0];
    }
    if (band > 0)
        end = min_u64(end, row - row % band + band);
    rows->count = min_u64(end - rows->first, most);
}

static enum status decode_piece(struct hdf5_rows *rows, struct file *file, struct error *err)
{
    if (hdf5_decode(file, &rows->dataset, rows->first, rows->count, &rows->values, err) !=
        STATUS_OK)
        return error_status(err);
    if (!hdf5_rows_vary(&rows->dataset))
        return STATUS_OK;
    rows->varying = ALLOC_ARRAY(struct span, rows->count);
    struct span rest = bytes_span(&rows->values);
    for (size_t i = 0; i < rows->count; i++)
        hdf5_take_sized(&rest, &rows->varying[i]);
    return STATUS_OK;
}

static enum status read_piece(struct hdf5_rows *rows, struct file *file, struct error *err)
{
    const struct hdf5_dataset *dataset = &rows->dataset;
    if (dataset->access == HDF5_BY_LIBRARY)
        return decode_piece(rows, file, err);
    size_t size = rows->count * rows->row_bytes;
    uint8_t *values = alloc_bytes(size);
    rows->values = (struct bytes){values, size, size};
    if (dataset->access == HDF5_CHUNKED)
        return hdf5_chunks_read(file, dataset, rows->chunks, rows->first, rows->count, values, err);
    return hdf5_read_exactly(file, dataset, dataset->address + rows->first * rows->row_bytes,
                             values, size, err);
}

enum status hdf5_rows_get(struct hdf5_rows *rows, struct file *file, uint64_t row, uint64_t end,
                          struct span *values, struct error *err)
{
    ASSERT(row < end && end <= rows->dataset.shape[0]);
    if (!holds(rows, row)) {
        drop_piece(rows);
        choose_piece(rows, row, end);
        enum status st = read_piece(rows, file, err);
        if (st == STATUS_BAD_DATA) {
            rows->damage = alloc_string(err->message);
        } else if (st != STATUS_OK) {
            drop_piece(rows);
            return st;
        }
    }
    if (rows->damage)
        return error_set(err, STATUS_BAD_DATA, "%s; record %" PRIu64 " is in it", rows->damage,
                         row);
    size_t at = row - rows->first;
    *values = rows->varying
                  ? rows->varying[at]
                  : (struct span){rows->values.data + at * rows->row_bytes, rows->row_bytes};
    return check_size(rows, file, values->size, err);
}

bool hdf5_rows_await(const struct hdf5_rows *rows, struct file *file, uint64_t row,
                     int64_t deadline_ms)
{
    const struct hdf5_dataset *dataset = &rows->dataset;
    if (holds(rows, row) || dataset->access == HDF5_BY_LIBRARY)
        return true;
    uint64_t offset = dataset->address + row * rows->row_bytes;
    if (dataset->access == HDF5_CHUNKED)
        offset = rows->chunks[row / dataset->chunk[0] * hdf5_band_chunks(dataset)].address;
    return offset >= file_info(file).size || file_await(file, offset, 1, deadline_ms);
}

void hdf5_rows_trim(struct hdf5_rows *rows, uint64_t row)
{
    if (!holds(rows, row))
        drop_piece(rows);
}
