#include "common/format/hdf5/rows.h"

#include <inttypes.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/hdf5/chunks.h"

enum {
    /* A filtered chunk can only be decoded whole, so its band is kept for the rows that follow. A
     * larger one is decoded again for each part of this size. */
    BAND_BYTES_MAX = 256 << 20,
    PIECE_BYTES_MAX = 4 << 20, /* for the rest */
};

struct hdf5_rows {
    struct hdf5_dataset dataset;
    struct hdf5_chunk *chunks;
    size_t row_bytes;

    /* The piece at hand has either values, or damage that need not be found again for each row. */
    uint64_t first, count;
    uint8_t *values;
    char *damage;
};

enum status hdf5_rows_open(struct file *file, const char *name, uint64_t row_bytes_max,
                           struct hdf5_rows **out, struct error *err)
{
    struct hdf5_rows *rows = ALLOC(struct hdf5_rows);
    enum status st = hdf5_locate(file, name, &rows->dataset, &rows->chunks, err);
    if (st == STATUS_OK)
        rows->row_bytes = hdf5_row_values(&rows->dataset) * rows->dataset.type.size;
    if (rows->row_bytes > row_bytes_max)
        st = error_set(err, STATUS_UNSUPPORTED,
                       "%s: dataset '%s' has rows of %zu bytes, past the limit of %g MiB; "
                       "--max_record_mb raises it",
                       file_path(file), name, rows->row_bytes, (double)row_bytes_max / (1 << 20));
    if (st == STATUS_OK)
        *out = rows;
    else
        hdf5_rows_close(rows);
    return st;
}

static void drop_piece(struct hdf5_rows *rows)
{
    free(rows->values);
    free(rows->damage);
    rows->values = NULL;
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

size_t hdf5_rows_memory(const struct hdf5_rows *rows)
{
    size_t chunks = rows->chunks ? hdf5_chunk_count(&rows->dataset) : 0;
    return sizeof *rows + chunks * sizeof *rows->chunks + rows->count * rows->row_bytes;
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
    if (band > 0 && dataset->filter_count > 0) {
        most = max_u64(1, BAND_BYTES_MAX / rows->row_bytes);
        rows->first = row - row % band % most;
        end = dataset->shape[0];
    }
    if (band > 0)
        end = min_u64(end, row - row % band + band);
    rows->count = min_u64(end - rows->first, most);
}

static enum status read_piece(struct hdf5_rows *rows, struct file *file, struct error *err)
{
    const struct hdf5_dataset *dataset = &rows->dataset;
    size_t size = rows->count * rows->row_bytes;
    rows->values = alloc_bytes(size);
    switch (dataset->access) {
    case HDF5_CONTIGUOUS:
        return hdf5_read_exactly(file, dataset, dataset->address + rows->first * rows->row_bytes,
                                 rows->values, size, err);
    case HDF5_CHUNKED:
        return hdf5_chunks_read(file, dataset, rows->chunks, rows->first, rows->count, rows->values,
                                err);
    default:
        return hdf5_decode(file, dataset, rows->first, rows->count, rows->values, err);
    }
}

enum status hdf5_rows_get(struct hdf5_rows *rows, struct file *file, uint64_t row, uint64_t end,
                          const uint8_t **values, struct error *err)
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
    *values = rows->values + (row - rows->first) * rows->row_bytes;
    return STATUS_OK;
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
