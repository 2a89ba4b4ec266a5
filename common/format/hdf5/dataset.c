#include "common/format/hdf5/dataset.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"

static uint64_t times(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static uint64_t chunks_along(const struct hdf5_dataset *dataset, uint32_t dimension)
{
    uint64_t size = dataset->shape[dimension], step = dataset->chunk[dimension];
    return size / step + (size % step != 0);
}

uint64_t hdf5_row_values(const struct hdf5_dataset *dataset)
{
    uint64_t values = 1;
    for (uint32_t i = 1; i < dataset->rank; i++)
        values = times(values, dataset->shape[i]);
    return values;
}

uint64_t hdf5_chunk_bytes(const struct hdf5_dataset *dataset)
{
    uint64_t bytes = dataset->type.size;
    for (uint32_t i = 0; i < dataset->rank; i++)
        bytes = times(bytes, dataset->chunk[i]);
    return bytes;
}

uint64_t hdf5_chunk_count(const struct hdf5_dataset *dataset)
{
    uint64_t count = hdf5_chunk_bytes(dataset) > 0;
    for (uint32_t i = 0; count > 0 && i < dataset->rank; i++)
        count = times(count, chunks_along(dataset, i));
    return count;
}

void hdf5_chunk_origin(const struct hdf5_dataset *dataset, uint64_t index,
                       uint64_t origin[HDF5_RANK_MAX])
{
    for (uint32_t i = dataset->rank; i-- > 0;) {
        uint64_t along = chunks_along(dataset, i);
        origin[i] = index % along * dataset->chunk[i];
        index /= along;
    }
}

static bool has_known_filters(const struct hdf5_dataset *dataset)
{
    for (uint32_t i = 0; i < dataset->filter_count; i++)
        if (i == HDF5_FILTERS_MAX || !hdf5_filter_name(dataset->filters[i]))
            return false;
    return true;
}

bool hdf5_dataset_is_valid(const struct hdf5_dataset *dataset)
{
    if (!memchr(dataset->name, 0, sizeof dataset->name) ||
        !memchr(dataset->refusal, 0, sizeof dataset->refusal))
        return false;
    if (dataset->refusal[0])
        return true;
    if (!hdf5_type_is_valid(dataset->type) || dataset->rank < 1 || dataset->rank > HDF5_RANK_MAX)
        return false;
    uint64_t row_values = hdf5_row_values(dataset), chunk_bytes = hdf5_chunk_bytes(dataset);
    return dataset->access <= HDF5_BY_LIBRARY && dataset->shape[0] <= HDF5_ROWS_MAX &&
           row_values > 0 && row_values <= HDF5_ROW_VALUES_MAX &&
           chunk_bytes <= HDF5_CHUNK_BYTES_MAX && hdf5_chunk_count(dataset) <= HDF5_CHUNKS_MAX &&
           (dataset->access != HDF5_CHUNKED || chunk_bytes > 0) && has_known_filters(dataset);
}

const char *hdf5_filter_name(uint32_t filter)
{
    static const char *const names[] = {
        [HDF5_GZIP] = "gzip", [HDF5_SHUFFLE] = "shuffle", [HDF5_FLETCHER32] = "fletcher32",
        [HDF5_SZIP] = "szip", [HDF5_NBIT] = "nbit",       [HDF5_SCALE_OFFSET] = "scaleoffset",
    };
    return filter < COUNT_OF(names) ? names[filter] : filter == HDF5_LZF ? "lzf" : NULL;
}

char *hdf5_shape_text(const uint64_t *shape, uint32_t rank)
{
    char text[HDF5_RANK_MAX * sizeof ", 18446744073709551615"] = "";
    for (size_t i = 0, size = 0; i < rank; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%" PRIu64, i ? ", " : "",
                                 shape[i]);
    return alloc_format("[%s]", text);
}
