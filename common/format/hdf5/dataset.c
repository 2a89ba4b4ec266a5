#include "common/format/hdf5/dataset.h"

#include <string.h>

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

bool hdf5_dataset_is_valid(const struct hdf5_dataset *dataset)
{
    if (!memchr(dataset->name, 0, sizeof dataset->name) ||
        !memchr(dataset->refusal, 0, sizeof dataset->refusal))
        return false;
    if (dataset->refusal[0])
        return true;
    if (!stored_type_is_valid(dataset->type) || dataset->rank < 1 || dataset->rank > HDF5_RANK_MAX)
        return false;
    uint64_t row_values = hdf5_row_values(dataset), chunk_bytes = hdf5_chunk_bytes(dataset);
    return dataset->access <= HDF5_BY_LIBRARY && dataset->shape[0] <= HDF5_ROWS_MAX &&
           row_values > 0 && row_values <= HDF5_ROW_VALUES_MAX &&
           chunk_bytes <= HDF5_CHUNK_BYTES_MAX && hdf5_chunk_count(dataset) <= HDF5_CHUNKS_MAX &&
           (dataset->access != HDF5_CHUNKED || chunk_bytes > 0) &&
           dataset->filter_count <= HDF5_FILTERS_MAX &&
           (dataset->access == HDF5_BY_LIBRARY || !hdf5_rows_vary(dataset));
}

const char *hdf5_filter_name(uint32_t filter)
{
    static const struct {
        uint32_t filter;
        const char *name;
    } names[] = {
        {HDF5_GZIP, "gzip"},
        {HDF5_SHUFFLE, "shuffle"},
        {HDF5_FLETCHER32, "fletcher32"},
        {HDF5_SZIP, "szip"},
        {HDF5_NBIT, "nbit"},
        {HDF5_SCALE_OFFSET, "scaleoffset"},
        {HDF5_BZIP2, "bzip2"},
        {HDF5_LZF, "lzf"},
        {HDF5_BLOSC, "blosc"},
        {HDF5_LZ4, "lz4"},
        {HDF5_BITSHUFFLE, "bitshuffle"},
        {HDF5_ZFP, "zfp"},
        {HDF5_ZSTD, "zstd"},
        {HDF5_BLOSC2, "blosc2"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].filter == filter)
            return names[i].name;
    return "plug-in";
}
